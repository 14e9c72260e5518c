"""The `lxr` component."""

from collections.abc import Sequence

from attrs import frozen, validators

from cfxkit import Context, Floats, ImportanceExplainer, Query, option


@frozen(kw_only=True, slots=False)
class Lxr(ImportanceExplainer):
    """LXR: a network, trained through the recommender, that marks what an item needs of a history."""

    hidden: int = option(256, "The network's width.", validators.ge(1), validators.le(4096))
    steps: int = option(300, "Batches of 64 users.", validators.ge(1))
    learning_rate: float = option(0.004, "Adam's step size.", validators.gt(0))
    positive_weight: float = option(1, "For the marked part keeping the item's score.", validators.ge(0))
    negative_weight: float = option(1, "For the rest losing it.", validators.ge(0))
    sparsity: float = option(4, "The price of marking the whole history.", validators.ge(0))

    needs = frozenset({"what-if", "gradient"})
    whole_run = True

    def importance(self, queries: Sequence[Query], context: Context) -> list[Floats]:
        from cfxkit_explainers.lxr_network import explain, train_marker

        marker = train_marker(
            context,
            hidden=self.hidden,
            steps=self.steps,
            learning_rate=self.learning_rate,
            positive_weight=self.positive_weight,
            negative_weight=self.negative_weight,
            sparsity=self.sparsity,
        )
        return explain(marker, queries, context)
