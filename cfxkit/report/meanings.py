"""What each metric means, in a line."""

from collections.abc import Collection

from cfxkit.results import Run

_OWN = {
    "found_rate": "Users for whom a set, or a usable ranking, was returned.",
    "size": "Items in a set.",
    "caused_rate": "Users for whom the explanation holds: true, and not under the placebo.",
    "true_rate": "Users for whom the replacement overtakes the recommendation without the set.",
    "top1_rate": "Users for whom it also comes first.",
    "placebo_rate": "Users for whom it overtakes with their history left whole.",
    "random_rate": "Users for whom it overtakes without a random set of the same size.",
    "hit@1": "Users whose first item is a held-out positive. Recall and nDCG are as usual.",
    "agreement@1": "Users whose first item is the recommender's own first.",
    "commonness": "The share of interactions for which a chosen reason was given.",
    "variety": "The mean cosine distance between a user's reasons.",
    "distinctness": "Distinct reasons over all reasons chosen.",
    "rank_shift": "Places that a candidate moves when the reasons are swapped for random ones.",
}


def meanings(run: Run, shown: Collection[str]) -> dict[str, str]:
    """A plugin's metric is described by the first line of its docstring."""
    return {
        name: text
        for name, text in (_OWN | run.manifest.get("meanings", {})).items()
        if name in shown and text
    }
