"""A trained RecBole module as a `Model`, with the capabilities that are true for its family."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

from cfxkit import (
    Floats,
    HistoryModel,
    Indices,
    InputError,
    LinearModel,
    Mask,
    Model,
    Retrainable,
    Retraining,
    Weights,
    spans,
)
from cfxkit.embedding import CrossEntropy, DotProduct, EmbeddingModel, Pairwise, Scorer
from cfxkit_recbole.neumf.network import Network
from cfxkit_recbole.zoo.descent import fine_tune, negatives_of
from cfxkit_recbole.zoo.trained import Trained

_SEQUENCES_AT_ONCE = 256
# Below this, one item is too large a part of the history for a derivative to describe.
_SHORTEST_DIFFERENTIATED = 100


class _Retrainable(Retrainable):
    trained: Trained

    def save(self, folder: Path) -> None:
        self.trained.save(folder)

    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> list[Weights]:
        return [fine_tune(self.trained, plan, steps, average).weights for plan in plans]

    def with_weights(self, weights: Weights, plan: Retraining) -> Model:
        return self._like(
            Trained.of(self.trained.settings, self.trained.data.without_rows(plan.without), weights)
        )

    def _like(self, retrained: Trained) -> Model:
        return adapt(retrained)


@frozen(eq=False, slots=False)
class _Plain(_Retrainable):
    trained: Trained

    def score(self, users: Indices) -> Floats:
        module = self.trained.module
        return _without_padding(
            module.full_sort_predict({module.USER_ID: torch.from_numpy(users + 1)}), len(users)
        )


@frozen(eq=False, slots=False)
class _Pooled(_Plain):
    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        """Through the pooled history alone, with the user's own embedding as it is."""
        module = self.trained.module
        results = []
        for user, targets in zip(users.tolist(), items, strict=True):
            history = self.trained.data.train.of(user) + 1
            pooled = module.history_item_id[user + 1, : module.history_item_len[user + 1]]
            edits = pooled * (torch.arange(-1, len(pooled))[:, None] != torch.arange(len(pooled)))
            user_vectors = module.user_emb.weight[user + 1].expand(len(edits), -1)
            vectors = module.get_UI_aggregation(user_vectors, module.item_emb(edits), (edits > 0).sum(1))
            scores = module.get_cos(vectors, module.item_emb.weight[targets + 1][None]).numpy()
            results.append((scores[:1] - scores[1:]).T @ (pooled.numpy()[:, None] == history))
        return results


@frozen(eq=False, slots=False)
class _Embeddings(_Retrainable, EmbeddingModel):
    trained: Trained

    @classmethod
    def of(cls, trained: Trained) -> "_Embeddings":
        """RecBole mostly regularises by stopping early, so the decay is inferred from the weights."""
        negatives = negatives_of(trained)
        objective = CrossEntropy(0, negatives) if trained.family == "neumf" else Pairwise(0)
        model = EmbeddingModel(_scorer(trained), objective, trained.data).with_implied_decay()
        return cls(model.scorer, model.objective, trained.data, trained)

    def _like(self, retrained: Trained) -> Model:
        return EmbeddingModel(_scorer(retrained), self.objective, self.data)


@frozen(eq=False, slots=False)
class _Linear(_Retrainable, LinearModel):
    trained: Trained


@frozen(eq=False, slots=False)
class _Autoencoder(_Retrainable, HistoryModel):
    trained: Trained

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        return _without_padding(self._decode(self.trained.bags(histories)), len(histories))

    def soft_scores(self, shares: Tensor) -> Tensor:
        return self._decode(torch.nn.functional.pad(shares, (1, 0)))[:, 1:]

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        return _without_padding(
            self._decode(torch.from_numpy(kept).float(), self._narrowed(history)), len(kept)
        )

    def slopes(self, history: Indices, items: Indices) -> Floats:
        weights = self._narrowed(history, items)
        whole = torch.ones(1, len(history))
        if len(history) < _SHORTEST_DIFFERENTIATED:
            scores = self._decode(torch.cat([whole, whole - torch.eye(len(history))]), weights)
            return (scores[:1] - scores[1:]).T.numpy()
        jacobian: Tensor = torch.func.jacrev(lambda bag: self._decode(bag, weights)[0])(whole)
        return jacobian[:, 0].numpy()

    def _narrowed(self, history: Indices, items: Indices | None = None) -> dict[str, Tensor]:
        """The first layer for only these inputs, and the last for only these outputs: most of the work."""
        modules = self.trained.module.named_modules()
        layers = [(name, layer) for name, layer in modules if type(layer) is torch.nn.Linear]
        first, entering = layers[0]
        last, leaving = layers[-1]
        weights = {f"{first}.weight": entering.weight.index_select(1, torch.from_numpy(history + 1))}
        if items is not None:
            weights |= {f"{last}.{name}": tensor[items + 1] for name, tensor in leaving.named_parameters()}
        return weights

    def _decode(self, bags: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        output = torch.func.functional_call(self.trained.module, weights or {}, (bags,))
        scores: Tensor = output[0] if isinstance(output, tuple) else output
        return scores


@frozen(eq=False, slots=False)
class _Sequence(_Retrainable, HistoryModel):
    trained: Trained

    def score_histories(self, histories: Sequence[Indices]) -> Floats:
        """An empty history, for which the model has no answer, scores everything alike."""
        # Edits of items older than the window leave it the same.
        windows, which = np.unique(self.trained.windows(histories), axis=0, return_inverse=True)
        scores = np.zeros((len(windows), self.data.n_items), np.float32)
        real = np.flatnonzero(windows[:, 0])
        for span in spans(len(real), _SEQUENCES_AT_ONCE):
            batch = self.trained.sequences(windows[real[span]])
            scores[real[span]] = _without_padding(
                self.trained.module.full_sort_predict(batch), len(real[span])
            )
        return scores[which.ravel()]


def adapt(trained: Trained) -> Model:
    adapters: dict[str, Callable[[], Model]] = {
        "factors": lambda: _Embeddings.of(trained),
        "neumf": lambda: _Embeddings.of(trained),
        "pooled": lambda: _Pooled(trained),
        "linear": lambda: _Linear(trained.data, trained.weights["item_similarity"][1:, 1:].copy(), trained),
        "autoencoder": lambda: _Autoencoder(trained.data, trained),
        "sequence": lambda: _Sequence(trained.data, trained),
        "plain": lambda: _Plain(trained),
    }
    return adapters[trained.family]()


def quick_scores(trained: Trained) -> Model:
    """Enough of a model to be validated between epochs."""
    if trained.device != "cpu":
        trained = Trained.of(trained.settings, trained.data, trained.weights)
    if trained.family in ("factors", "neumf"):
        return EmbeddingModel(_scorer(trained), Pairwise(0), trained.data)
    return adapt(trained)


def _scorer(trained: Trained) -> Scorer:
    module = trained.module
    if trained.family == "neumf":
        if (
            not (module.mf_train and module.mlp_train)
            or module.mf_embedding_size != module.mlp_embedding_size
        ):
            raise InputError(
                "NeuMF needs both towers, with embeddings of one size. Wrap others by cfxkit.from_torch."
            )
        return Network.from_state(module.state_dict())
    graph = hasattr(module, "norm_adj_matrix")
    users, items = module.forward() if graph else (module.user_embedding.weight, module.item_embedding.weight)
    return DotProduct(users.detach()[1:], items.detach()[1:])


def _without_padding(scores: Tensor, count: int) -> Floats:
    return scores.reshape(count, -1)[:, 1:].numpy()
