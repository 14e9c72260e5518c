"""The only module that calls plugins. Each answer is checked as it arrives, and a fault names its author."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.components.context import Context
from cfxkit.components.hooks import implements, misspelling
from cfxkit.components.kinds import Costs
from cfxkit.components.records import Candidate, Filtering, Given, Proposal, Query, Ranking, Slate
from cfxkit.data.dataset import Dataset, id_text
from cfxkit.data.eligibility import Eligibility
from cfxkit.llm.records import Demand
from cfxkit.models.checks import Evidence
from cfxkit.models.model import Model
from cfxkit.models.retraining import Retrainable, Retraining, Weights
from cfxkit.pipeline.component import Component

if TYPE_CHECKING:
    from torch import Tensor

    from cfxkit.data.source import Log

_EVIDENCE = get_args(Evidence)
_CAPABILITY_METHODS = {
    "what-if": ("what_if",),
    "influence": ("influence",),
    "refit": ("refit", "refit_slopes"),
    "retrain": ("retrained_weights", "with_weights"),
    "gradient": ("soft_scores",),
}


def call(component: Component[Any], method: str, *arguments: Any) -> Any:
    """A method of the component, or the default of its base class."""
    with component.blamed():
        return component.member(method)(*arguments)


def read_log(source: Component[Any]) -> "Log":
    from cfxkit.data.prepare import checked_log

    with source.blamed():
        return checked_log(call(source, "read"))


def known_items(recommender: Component[Any]) -> list[str]:
    with recommender.blamed():
        return [id_text(item) for item in call(recommender, "known_items")]


def plan(recommender: Component[Any], data: Dataset) -> Costs | None:
    costs: Costs | None = call(recommender, "plan", data)
    return costs


def demand(component: Component[Any], context: Context, users: Indices) -> Demand:
    stated: Demand = call(component, "demand", users, context)
    return stated


def members(cohort: Component[Any], context: Context) -> Indices:
    with cohort.blamed():
        users = np.asarray(call(cohort, "members", context))
        if users.ndim != 1 or (len(users) and users.dtype.kind not in "iu"):
            raise TypeError("it must answer with users' indices, not with a mask or IDs")
        if len(np.unique(users)) < len(users) or ((users < 0) | (users >= context.data.n_users)).any():
            raise ValueError("its members must be distinct users of the data")
        return users.astype(np.int64)


@frozen
class Narrowed:
    """What a method's filters have made of one query so far."""

    items: tuple[int, ...] = ()
    """Those that filters set aside, oldest first."""
    filterings: tuple[tuple[str, Filtering], ...] = ()
    error: str | None = None


UNTOUCHED = Narrowed()


def keep(
    history_filter: Component[Any], context: Context, queries: Sequence[Query], before: Sequence[Narrowed]
) -> list[Narrowed]:
    with history_filter.blamed():
        answers = _one_each(call(history_filter, "keep", _lent(queries), context), queries)
        return [
            _narrowed(so_far, history_filter.name, query, answer)
            for so_far, query, answer in zip(before, queries, answers, strict=True)
        ]


def _narrowed(before: Narrowed, name: str, query: Query, answer: Mask | Filtering) -> Narrowed:
    filterings = before.filterings
    if isinstance(answer, Filtering):
        if answer.error:
            return attrs.evolve(before, error=answer.error)
        kept = ~np.isin(query.history, [drop.item for drop in answer.drops])
        if (query.removable & ~kept).sum() != len(answer.drops):
            raise ValueError("it must drop distinct items that are removable for their user")
        filterings = (*filterings, (name, answer))
    else:
        kept = np.asarray(answer)
        if kept.shape != query.history.shape or kept.dtype != bool:
            raise TypeError("it must answer with one boolean for each item of the history")
    set_aside = (query.removable & ~kept) | np.isin(query.history, before.items)
    return Narrowed(tuple(query.history[set_aside].tolist()), filterings)


def generate(generator: Component[Any], context: Context, queries: Sequence[Query]) -> list[Proposal]:
    with generator.blamed():
        proposals = _one_each(call(generator, "generate", _lent(queries), context), queries)
        rules = _SetRules(context.eligibility)
        for proposal, query in zip(proposals, queries, strict=True):
            if not isinstance(proposal, Proposal):
                raise TypeError(f"it must answer with a Proposal for each user, not {proposal!r:.60}")
            if len(proposal.importance) not in (0, len(query.history)):
                raise ValueError("a proposal's importance must have a value for each item of the history")
            for candidate in proposal.candidates:
                rules.check(candidate, query)
        return proposals


def select(
    selector: Component[Any], context: Context, queries: Sequence[Query], proposals: Sequence[Proposal]
) -> list[Candidate | None]:
    narrowed = [query.protecting(offer.protected) for query, offer in zip(queries, proposals, strict=True)]
    with selector.blamed():
        choices = _one_each(call(selector, "select", _lent(narrowed), proposals, context), queries)
        rules = _SetRules(context.eligibility)
        return [
            None if choice is None else rules.settled(choice, query)
            for choice, query in zip(choices, narrowed, strict=True)
        ]


class _SetRules:
    """What any set must keep to. A user's queries come together, so the last history is remembered."""

    def __init__(self, eligibility: Eligibility) -> None:
        self._data = eligibility.data
        self._never_recommended = set(eligibility.never_recommended.tolist())
        self._never_cited = set(eligibility.never_cited.tolist())
        self._user = -1
        self._places: dict[int, int] = {}

    def check(self, candidate: Any, query: Query) -> None:
        if not isinstance(candidate, Candidate):
            raise TypeError(f"a set must be a Candidate, not {candidate!r:.60}")
        if query.user != self._user:
            self._user = query.user
            self._places = dict(zip(query.history.tolist(), range(len(query.history)), strict=True))
        removed = candidate.removed
        removable = {item for item in removed if item in self._places and query.removable[self._places[item]]}
        if len(removable) != len(removed) or not (removed or candidate.added):
            raise ValueError(
                "a set must hold one or more distinct items that are removable for its user, but that of "
                f"user {self._data.user_ids[query.user]!r} is {removed!r:.60}"
            )
        addable = {item for item in candidate.added if self._is_other(item, query)} - self._never_cited
        if len(addable) != len(candidate.added):
            raise ValueError("added items must be distinct, unseen, and other than the recommendation")
        if candidate.replacement is not None and not self._may_overtake(
            candidate.replacement, candidate, query
        ):
            raise ValueError("a replacement must be an unseen item other than the recommendation")
        if not all(0 <= item < self._data.n_items and item not in self._places for item in candidate.leaving):
            raise ValueError("the items that leave the top must be unseen ones")
        if candidate.evidence not in _EVIDENCE:
            raise ValueError(f"a set's evidence must be one of {', '.join(_EVIDENCE)}")

    def settled(self, choice: Candidate, query: Query) -> Candidate:
        """Checked, and without what only a selector needed. Sets that flip are in the history's order."""
        self.check(choice, query)
        if choice.aim == "support":
            return choice
        removed = sorted(choice.removed, key=self._places.__getitem__)
        if choice.aim is None:
            return Candidate(removed, evidence="none", added=choice.added)
        return attrs.evolve(choice, removed=removed, measured=None, disputed_by=None)

    def _is_other(self, item: int, query: Query) -> bool:
        return 0 <= item < self._data.n_items and item not in self._places and item != query.recommended

    def _may_overtake(self, item: int, candidate: Candidate, query: Query) -> bool:
        barred = item in self._never_recommended or item in candidate.added or item in query.above.tolist()
        return self._is_other(item, query) and not barred


def given(source: Component[Any], context: Context) -> list[Given]:
    data = context.data
    with source.blamed():
        entries = list(call(source, "read", context))
        for entry in entries:
            if not isinstance(entry, Given):
                raise TypeError(f"it must yield a Given for each interaction, not {entry!r:.60}")
            if isinstance(entry.sentences, str) or not all(isinstance(text, str) for text in entry.sentences):
                raise TypeError("an interaction's sentences must be a list of texts")
            if not (0 <= entry.user < data.n_users and 0 <= entry.item < data.n_items):
                raise ValueError("a Given's user and item must be indices of the data")
        return entries


def fit_selector(selector: Component[Any], context: Context) -> Mapping[str, Any]:
    fitted: Mapping[str, Any] = call(selector, "fit", context)
    return fitted


def choose(selector: Component[Any], context: Context, slates: Sequence[Slate]) -> list[tuple[int, ...]]:
    with selector.blamed():
        answers = _one_each(call(selector, "choose", slates, context), slates)
        chosen = [tuple(map(int, reasons)) for reasons in answers]
        for reasons in chosen:
            if len(set(reasons)) < len(reasons) or not all(0 <= at < len(context.reasons) for at in reasons):
                raise ValueError("it must choose distinct reasons of the pool")
        return chosen


def rank(
    ranker: Component[Any], context: Context, slates: Sequence[Slate], reasons: Sequence[Sequence[str]]
) -> list[Ranking]:
    blind = [attrs.evolve(slate, scores=np.zeros(len(slate.candidates))) for slate in slates]
    with ranker.blamed():
        rankings = _one_each(call(ranker, "rank", blind, reasons, context), slates)
        return list(map(_checked_ranking, rankings, slates, reasons))


def _checked_ranking(ranking: Any, slate: Slate, reasons: Sequence[str]) -> Ranking:
    if not isinstance(ranking, Ranking):
        raise TypeError(f"it must answer with a Ranking for each user, not {ranking!r:.60}")
    items = tuple(map(int, ranking.items))
    if items and sorted(items) != sorted(slate.candidates.tolist()):
        raise ValueError("a ranking must hold each candidate once")
    support = tuple(None if at is None else int(at) for at in ranking.support[: len(items)])
    if not all(at is None or 0 <= at < len(reasons) for at in support):
        raise ValueError("an item's support must be the position of one of the user's reasons")
    unmatched = tuple(sorted(set(map(int, ranking.unmatched))))
    if not all(0 <= at < len(reasons) for at in unmatched):
        raise ValueError("`unmatched` must hold positions of the user's reasons")
    support = tuple(None if at in unmatched else at for at in support)
    return Ranking(items, support, ranking.error, unmatched)


def per_user(metric: Component[Any], context: Context, outcomes: Sequence[Any]) -> Floats:
    """[outcomes, m], which may be sparse."""
    with metric.blamed():
        answer = call(metric, "per_user", outcomes, context)
        is_sparse = hasattr(answer, "tocsr")
        rows = answer if is_sparse else np.asarray(answer, float)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[0] != len(outcomes):
            raise ValueError(
                f"it must give a value for each of {len(outcomes)} users, not shape {rows.shape}"
            )
        if rows.shape[1] != 1 and not metric.implements("summarise"):
            raise ValueError("it gives several values for each user, so it needs the method summarise")
        values = rows.data if is_sparse else rows
        if np.isinf(values).any() or (metric.registration.kind == "bias-metric" and np.isnan(values).any()):
            raise ValueError("its values must be finite; only a quality metric may skip a user with NaN")
        return rows


def _one_each(answers: Any, asked: Sequence[Any]) -> list[Any]:
    if not hasattr(answers, "__iter__"):
        raise TypeError("it must answer with a list for a batch of users. Is @cfxkit.per_user missing?")
    listed = list(answers)
    if len(listed) != len(asked):
        raise ValueError(f"it gave {len(listed)} answers for {len(asked)} users")
    return listed


def _lent(queries: Sequence[Query]) -> list[Query]:
    """Copies, so that a component that sorts or shuffles in place cannot change the data for the others."""
    return [
        Query(
            query.user,
            query.history.copy(),
            query.removable.copy(),
            query.ranking.copy(),
            query.scores.copy(),
            query.above.copy(),
        )
        for query in queries
    ]


def fit_model(recommender: Component[Any], context: Context) -> "GuardedModel":
    return _guarded(call(recommender, "fit", recommender.bind(context)), recommender, context.data)


def load_model(recommender: Component[Any], data: Dataset, folder: Path) -> "GuardedModel":
    return _guarded(call(recommender, "load", folder, data), recommender, data)


def _guarded(model: Any, recommender: Component[Any], data: Dataset) -> "GuardedModel":
    """For a model fresh from `fit` or `load`, which must have the methods of all that is on offer."""
    wanted = ["score", "save"]
    for capability in sorted(recommender.offers):
        wanted += _CAPABILITY_METHODS[capability]
    missing = [name for name in wanted if not implements(model, Retrainable, name)]
    with recommender.blamed():
        if missing:
            raise TypeError(f"its model, a {type(model).__name__}, lacks the method {' and '.join(missing)}")
        if fault := misspelling(type(model), Retrainable):
            raise TypeError(f"its model, a {type(model).__name__}, {fault}")
    return GuardedModel(model, recommender, data)


class GuardedModel(Retrainable):
    """A plugin's model as the rest of cfxkit sees it, with the defaults of `Model` for what it lacks."""

    def __init__(self, model: Any, recommender: Component[Any], data: Dataset) -> None:
        self.unguarded = model
        self._recommender = recommender
        self._data = data
        self._implements = functools.cache(functools.partial(implements, model, Model))

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedModel, (self.unguarded, self._recommender, self._data)

    def score(self, users: Indices) -> Floats:
        rule = "score must give [users, all items]"
        return self._scores(self._call("score", users), (len(users), self._data.n_items), rule)

    def save(self, folder: Path) -> None:
        self._call("save", folder)

    def score_items(self, users: Indices, items: Indices) -> Floats:
        rule = "score_items must give [users, n]"
        return self._scores(self._call("score_items", users, items), items.shape, rule)

    def top_items(self, users: Indices, count: int, eligibility: Eligibility) -> tuple[Indices, Floats]:
        count = min(count, self._data.n_items)
        if not self._implements("top_items"):
            return super().top_items(users, count, eligibility)
        with self._recommender.blamed():
            items, scores = self._call("top_items", users, count, eligibility)
            scores = self._scores(scores, (len(users), count), "top_items must give [users, count]")
            items = np.asarray(items, np.int64).reshape(scores.shape)
            listed = scores > -np.inf
            pairs = users[listed.nonzero()[0]], items[listed]
            known = (pairs[1] >= 0) & (pairs[1] < self._data.n_items)
            if (scores[:, 1:] > scores[:, :-1]).any() or not (known & eligibility.allows(*pairs)).all():
                raise ValueError("top_items must give eligible items, best first")
        return np.where(listed, items, 0), scores

    def rank_of(self, users: Indices, items: Indices, eligibility: Eligibility) -> Indices:
        ranks = np.asarray(self._call("rank_of", users, items, eligibility))
        with self._recommender.blamed():
            if ranks.shape != users.shape or ranks.dtype.kind not in "iu" or (ranks < 1).any():
                raise ValueError("rank_of must give a rank from 1 for each user")
        return ranks

    def what_if(self, history: Indices, kept: Mask) -> Floats:
        rule = "what_if must give [edits, all items]"
        return self._scores(self._call("what_if", history, kept), (len(kept), self._data.n_items), rule)

    def score_events(self, events: Indices, weights: Floats) -> Floats:
        shape = (len(weights), self._data.n_items)
        rule = "score_events must give [edits, all items]"
        return self._scores(self._call("score_events", events, weights), shape, rule)

    def slopes(self, history: Indices, items: Indices) -> Floats:
        rule = "slopes must give [items, history]"
        return self._scores(self._call("slopes", history, items), (len(items), len(history)), rule)

    def soft_scores(self, shares: "Tensor") -> "Tensor":
        scores: Tensor = self._call("soft_scores", shares)
        with self._recommender.blamed():
            if getattr(scores, "shape", None) != shares.shape:
                raise ValueError("soft_scores must give a tensor [n, all items]")
        return scores

    def influence(self, users: Indices, items: Indices) -> list[Floats]:
        return self._influences(self._call("influence", users, items), users, items)

    def refit_slopes(self, users: Indices, items: Indices) -> list[Floats]:
        return self._influences(self._call("refit_slopes", users, items), users, items)

    def refit(self, users: Indices, removed: Sequence[Sequence[int]]) -> Model:
        return self._copy(self._call("refit", users, removed), self._data)

    def with_last_user(self, data: Dataset) -> Model | None:
        model = self._call("with_last_user", data)
        return None if model is None else self._copy(model, data)

    @property
    def stack_width(self) -> int:
        return int(getattr(self.unguarded, "stack_width", super().stack_width))

    @property
    def retrains_on_threads(self) -> bool:
        return bool(getattr(self.unguarded, "retrains_on_threads", super().retrains_on_threads))

    def retrained_weights(
        self, plans: Sequence[Retraining], steps: int | None, average: bool
    ) -> list[Weights]:
        with self._recommender.blamed():
            weights = list(self._call("retrained_weights", plans, steps, average))
            if len(weights) != len(plans):
                raise ValueError(f"it gave {len(weights)} models for {len(plans)} retrainings")
        return weights

    def with_weights(self, weights: Weights, plan: Retraining) -> Model:
        return self._copy(self._call("with_weights", weights, plan), self._data)

    def _call(self, method: str, *arguments: Any) -> Any:
        if not self._implements(method):
            return getattr(Model, method)(self, *arguments)  # so that the calls which it makes are checked
        try:
            return getattr(self.unguarded, method)(*arguments)
        except (Exception, SystemExit):
            with self._recommender.blamed():  # entered only now, as a search makes many small calls
                raise

    def _copy(self, model: Any, data: Dataset) -> Model:
        with self._recommender.blamed():
            if not hasattr(model, "score"):
                raise TypeError(f"a refit or retraining must give a model, not a {type(model).__name__}")
        return GuardedModel(model, self._recommender, data)

    def _influences(self, values: Sequence[Any], users: Indices, items: Indices) -> list[Floats]:
        with self._recommender.blamed():
            if len(values) != len(users):
                raise ValueError(f"it gave the influences of {len(values)} users, not {len(users)}")
        return [
            self._scores(influence, (items.shape[1], length), "a user's influence must be [items, history]")
            for influence, length in zip(values, self._data.train.lengths[users].tolist(), strict=True)
        ]

    def _scores(self, answer: Any, shape: tuple[int, ...], rule: str) -> Floats:
        try:
            scores = np.asarray(answer)
            if scores.shape != shape:
                raise ValueError(f"{rule}, which is {shape} here, not {scores.shape}")
            if scores.dtype.kind != "f":
                scores = scores.astype(float)
            if scores.size and not scores.max() < np.inf:
                raise ValueError(f"{rule} as a number for every item, without NaN or infinity")
        except Exception:
            with self._recommender.blamed():
                raise
        return scores
