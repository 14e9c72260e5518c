"""Fidelity: what the real model does once a set, or a share of the history, is gone."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from attrs import frozen, validators

from cfxkit import Context, Edit, Floats, Mask, Outcome, Probe, QualityMetric, Query, option

_POINTS = 11


@frozen(slots=False)
class _Fidelity(QualityMetric):
    needs = frozenset({"what-if"})

    @abstractmethod
    def value(self, outcome: Outcome, probe: Probe) -> float: ...

    def per_user(self, outcomes: Sequence[Outcome], context: Context) -> Floats:
        values = np.full(len(outcomes), np.nan)
        for at, outcome in enumerate(outcomes):
            query = Query.whole(outcome.user, context.data, np.array([outcome.recommended]), np.zeros(1))
            values[at] = self.value(outcome, context.probe(query))
        return values


@frozen(slots=False)
class _AtK(_Fidelity):
    k: int = option(5, "The length of the list.", validators.ge(1))
    stem: ClassVar[str]

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.stem}@{self.k}"

    def lists(self, outcome: Outcome, probe: Probe) -> tuple[list[int], list[int]] | None:
        """The top k before and after the set is removed."""
        if not outcome.chosen:
            return None
        scores = probe.after([Edit(), outcome.chosen.edit])
        length = min(self.k, np.isfinite(scores[0]).sum())
        before, after = np.argsort(-scores, kind="stable")[:, :length].tolist()
        return before, after


@frozen(slots=False)
class Newcomers(_AtK):
    """PN-S: without the set, the recommendation leaves the top k; or, for a list, the share of newcomers."""

    whole_list: bool = option(False, "Measure the list instead of its first item.")
    stem: ClassVar[str] = "pn-s"

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.stem}-list@{self.k}" if self.whole_list else f"{self.stem}@{self.k}"

    def value(self, outcome: Outcome, probe: Probe) -> float:
        lists = self.lists(outcome, probe)
        if not lists:
            return np.nan
        before, after = lists
        if self.whole_list:
            return len(set(after) - set(before)) / len(after)
        # An item that never was in the top k cannot leave it.
        return outcome.recommended not in after if outcome.rank <= self.k else np.nan


@frozen(slots=False)
class NewcomerRank(_AtK):
    """PN-R: the DCG of the top k's newcomers once the set is removed, over the ideal DCG."""

    stem: ClassVar[str] = "pn-r"

    def value(self, outcome: Outcome, probe: Probe) -> float:
        lists = self.lists(outcome, probe)
        if not lists:
            return np.nan
        before, after = lists
        return float(np.average(~np.isin(after, before), weights=1 / np.log2(np.arange(len(after)) + 2)))


@frozen(slots=False)
class Positive(_AtK):
    """POS@K, lower is better: how long the recommendation stays in the top k as important items go."""

    stem: ClassVar[str] = "pos"
    direction: ClassVar[int] = 1

    def value(self, outcome: Outcome, probe: Probe) -> float:
        if not outcome.importance or outcome.rank > self.k:
            return np.nan
        scores = probe.scores(_removals(outcome, probe, self.direction))
        item = probe.query.recommended
        # A tie counts against it, or a model that scores an empty history all alike would keep any item.
        return float(((scores >= scores[:, item, None]).sum(1) <= self.k).mean())


@frozen(slots=False)
class Negative(Positive):
    """NEG@K, higher is better: the same as the least important items go."""

    stem: ClassVar[str] = "neg"
    direction: ClassVar[int] = -1


@frozen(slots=False)
class Deletion(_Fidelity):
    """DEL, lower is better: the recommendation's mean score as the most important items go."""

    inserts: ClassVar[bool] = False

    def value(self, outcome: Outcome, probe: Probe) -> float:
        if not outcome.importance:
            return np.nan
        return float(probe.own_scores(_removals(outcome, probe, 1) != self.inserts).mean())


@frozen(slots=False)
class Insertion(Deletion):
    """INS, higher is better: its mean score as they enter an empty history."""

    inserts: ClassVar[bool] = True


def _removals(outcome: Outcome, probe: Probe, direction: int) -> Mask:
    """[11, L] what is kept once 0, 10, ... 100% of the history is gone."""
    order = np.argsort(-np.array(outcome.importance), kind="stable")[::direction]
    return probe.without_prefixes(order, np.arange(_POINTS) * len(order) // (_POINTS - 1))
