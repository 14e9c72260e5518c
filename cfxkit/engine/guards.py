"""Calls to plugins. Each answer is checked before anything builds on it, and a fault names its author."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices, Mask
from cfxkit.components.context import Context
from cfxkit.components.records import Candidate, Filtering, Given, Proposal, Query, Ranking, Slate
from cfxkit.data.dataset import Dataset
from cfxkit.pipeline.component import Component

_EVIDENCE = ("none", "estimated", "refit", "retrained", "exact")

_METHODS = {
    "what-if": ("what_if",),
    "influence": ("influence",),
    "refit": ("refit", "refit_slopes"),
    "retrain": ("retrain",),
    "gradient": ("soft_scores",),
}


@frozen
class Narrowed:
    items: tuple[int, ...] = ()
    """Those that are no longer removable, oldest first."""
    filterings: tuple[tuple[str, Filtering], ...] = ()
    error: str | None = None

    def after(self, name: str, query: Query, answer: Mask | Filtering) -> "Narrowed":
        """With one more filter's answer to `query`, which is checked first."""
        if not isinstance(answer, Filtering):
            return attrs.evolve(self, items=_dropped(query, np.asarray(answer)))
        if answer.error:
            return attrs.evolve(self, error=answer.error)
        dropping = np.isin(query.history, [drop.item for drop in answer.drops])
        if (dropping & query.removable).sum() != len(answer.drops):
            raise ValueError("it must drop distinct items that are removable for their user")
        return Narrowed(_dropped(query, ~dropping), (*self.filterings, (name, answer)))


def members(cohort: Component[Any], context: Context) -> Indices:
    with cohort.blamed():
        users = np.asarray(cohort.instance.members(context))
        if users.ndim != 1 or (len(users) and users.dtype.kind not in "iu"):
            raise TypeError("it must answer with users' indices, not with a mask or IDs")
        if len(np.unique(users)) < len(users) or ((users < 0) | (users >= context.data.n_users)).any():
            raise ValueError("its members must be distinct users of the data")
        return users.astype(np.int64)


def keep(
    history_filter: Component[Any], context: Context, queries: Sequence[Query], before: Sequence[Narrowed]
) -> list[Narrowed]:
    with history_filter.blamed():
        answers = _one_each(history_filter.instance.keep(_lent(queries), context), queries)
        return [
            own.after(history_filter.name, query, answer)
            for own, query, answer in zip(before, queries, answers, strict=True)
        ]


def generate(generator: Component[Any], context: Context, queries: Sequence[Query]) -> list[Proposal]:
    with generator.blamed():
        proposals = _one_each(generator.instance.generate(_lent(queries), context), queries)
        for proposal, query in zip(proposals, queries, strict=True):
            if not isinstance(proposal, Proposal):
                raise TypeError(f"it must answer with a Proposal for each user, not {proposal!r:.60}")
            if len(proposal.importance) not in (0, len(query.history)):
                raise ValueError("a proposal's importance must have a value for each item of the history")
            _check_candidates(proposal.candidates, query, context)
        return proposals


def select(
    selector: Component[Any], context: Context, queries: Sequence[Query], proposals: Sequence[Proposal]
) -> list[Candidate | None]:
    narrowed = [query.protecting(own.protected) for query, own in zip(queries, proposals, strict=True)]
    with selector.blamed():
        choices = _one_each(selector.instance.select(_lent(narrowed), proposals, context), queries)
        for choice, query in zip(choices, narrowed, strict=True):
            _check_candidates([] if choice is None else [choice], query, context)
    return [choice and settled(choice, query) for choice, query in zip(choices, queries, strict=True)]


def settled(choice: Candidate, query: Query) -> Candidate:
    """In the history's order, and without what only a selector needed."""
    wanted = set(choice.removed)
    removed = tuple(item for item in query.history.tolist() if item in wanted)
    if choice.replacement is None:
        return Candidate(removed, evidence="none")
    return attrs.evolve(choice, removed=removed, measured=None)


def given(source: Component[Any], context: Context) -> list[Given]:
    with source.blamed():
        entries, data = list(source.instance.read(context)), context.data
        for entry in entries:
            if not isinstance(entry, Given):
                raise TypeError(f"it must yield a Given for each interaction, not {entry!r:.60}")
            if isinstance(entry.sentences, str) or not all(isinstance(own, str) for own in entry.sentences):
                raise TypeError("an interaction's sentences must be a list of texts")
            if not (0 <= entry.user < data.n_users and 0 <= entry.item < data.n_items):
                raise ValueError("a Given's user and item must be indices of the data")
        return entries


def choose(selector: Component[Any], context: Context, slates: Sequence[Slate]) -> list[tuple[int, ...]]:
    with selector.blamed():
        chosen = [
            tuple(map(int, own)) for own in _one_each(selector.instance.choose(slates, context), slates)
        ]
        for own in chosen:
            if len(set(own)) < len(own) or not all(0 <= at < len(context.reasons) for at in own):
                raise ValueError("it must choose distinct reasons of the pool")
        return chosen


def rank(
    ranker: Component[Any], context: Context, slates: Sequence[Slate], reasons: Sequence[Sequence[str]]
) -> list[Ranking]:
    blind = [attrs.evolve(slate, scores=np.zeros(len(slate.candidates))) for slate in slates]
    with ranker.blamed():
        rankings = _one_each(ranker.instance.rank(blind, reasons, context), slates)
        return list(map(_checked_ranking, rankings, slates, reasons))


def per_user(metric: Component[Any], context: Context, outcomes: Sequence[Any]) -> Floats:
    """[users, m], which may be sparse."""
    with metric.blamed():
        answer = metric.instance.per_user(outcomes, context)
        rows = answer if (is_sparse := hasattr(answer, "tocsr")) else np.asarray(answer, float)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[0] != len(outcomes):
            raise ValueError(
                f"it must give a value for each of {len(outcomes)} users, not shape {rows.shape}"
            )
        if rows.shape[1] != 1 and not hasattr(metric.instance, "summarise"):
            raise ValueError("it gives several values for each user, so it needs the method summarise")
        values = rows.data if is_sparse else rows
        if np.isinf(values).any() or (metric.registration.kind == "bias-metric" and np.isnan(values).any()):
            raise ValueError("its values must be finite; only a quality metric may skip a user with NaN")
        return rows


def _one_each(answers: Any, asked: Sequence[Any]) -> list[Any]:
    if not hasattr(answers, "__iter__"):
        raise TypeError("it must answer with a list for a batch of users. Is @cfxkit.per_user missing?")
    if len(answers := list(answers)) != len(asked):
        raise ValueError(f"it gave {len(answers)} answers for {len(asked)} users")
    return list(answers)


def _lent(queries: Sequence[Query]) -> list[Query]:
    """Copies, so that a component that sorts or shuffles in place cannot change the data for the others."""
    return [
        Query(
            own.user,
            own.history.copy(),
            own.removable.copy(),
            own.ranking.copy(),
            own.scores.copy(),
            own.above,
        )
        for own in queries
    ]


def _check_candidates(candidates: Sequence[Any], query: Query, context: Context) -> None:
    if not candidates:
        return
    seen = set(query.history.tolist())
    removable = seen if query.removable.all() else set(query.removable_items.tolist())
    for own in candidates:
        if not isinstance(own, Candidate):
            raise TypeError(f"a set must be a Candidate, not {own!r:.60}")
        if not own.removed or len(removable.intersection(own.removed)) != len(own.removed):
            raise ValueError(
                "a set must hold one or more distinct items that are removable for its user, but that of "
                f"user {context.data.user_ids[query.user]!r} is {own.removed!r:.60}"
            )
        if (item := own.replacement) is not None and (
            item in seen or item == query.recommended or not 0 <= item < context.data.n_items
        ):
            raise ValueError("a replacement must be an unseen item other than the recommendation")
        if own.evidence not in _EVIDENCE:
            raise ValueError(f"a set's evidence must be one of {', '.join(_EVIDENCE)}")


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


UNTOUCHED = Narrowed()
Filtered = Mapping[int, Narrowed]


def _dropped(query: Query, keep: Mask) -> tuple[int, ...]:
    if keep.shape != query.history.shape or keep.dtype != bool:
        raise TypeError("it must answer with one boolean for each item of the history")
    return tuple(query.history[~(keep & query.removable)].tolist())


def guard(model: Any, recommender: Component[Any], data: Dataset) -> Any:
    """For a model fresh from `fit` or `load`, which must have the methods of all that is on offer."""
    wanted = [
        "score",
        "save",
        *(name for own in sorted(recommender.instance.offers) for name in _METHODS[own]),
    ]
    with recommender.blamed():
        if missing := [name for name in wanted if not hasattr(model, name)]:
            raise TypeError(f"its model, a {type(model).__name__}, lacks the method {' and '.join(missing)}")
    return GuardedModel(model, recommender, data)


class GuardedModel:
    """Has just the members that the model has, since optional ones are looked for by name."""

    def __init__(self, model: Any, recommender: Component[Any], data: Dataset) -> None:
        self.unguarded, self._recommender, self._data = model, recommender, data

    def __reduce__(self) -> tuple[Any, ...]:
        return GuardedModel, (self.unguarded, self._recommender, self._data)

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.unguarded, name)
        if not callable(member):
            return member
        check: Callable[..., Any] | None = getattr(type(self), f"_checked_{name}", None)

        def call(*arguments: Any) -> Any:
            with self._recommender.blamed():
                answer = member(*arguments)
                return check(self, answer, *arguments) if check else answer

        return call

    def _checked_score(self, scores: Any, users: Indices) -> Floats:
        return _scores(scores, (len(users), self._data.n_items), "score must give [users, all items]")

    def _checked_score_items(self, scores: Any, users: Indices, items: Indices) -> Floats:
        return _scores(scores, items.shape, "score_items must give [users, n]")

    def _checked_what_if(self, scores: Any, history: Indices, kept: Any) -> Floats:
        return _scores(scores, (len(kept), self._data.n_items), "what_if must give [edits, all items]")

    def _checked_slopes(self, slopes: Any, history: Indices, items: Indices) -> Floats:
        return _scores(slopes, (len(items), len(history)), "slopes must give [items, history]")

    def _checked_influence(self, values: Sequence[Any], users: Indices, items: Indices) -> list[Floats]:
        if len(values) != len(users):
            raise ValueError(f"it gave the influences of {len(values)} users, not {len(users)}")
        return [
            _scores(own, (items.shape[1], length), "a user's influence must be [items, history]")
            for own, length in zip(values, self._data.train.lengths[users].tolist(), strict=True)
        ]

    _checked_refit_slopes = _checked_influence

    def _checked_refit(self, copy: Any, *_: Any) -> "GuardedModel":
        if not hasattr(copy, "score"):
            raise TypeError(f"a refit or retraining must give a model, not a {type(copy).__name__}")
        return GuardedModel(copy, self._recommender, self._data)

    _checked_with_weights = _checked_refit

    def _checked_retrain(self, copies: Sequence[Any], plans: Sequence[Any], *_: Any) -> list["GuardedModel"]:
        if len(copies) != len(plans):
            raise ValueError(f"it gave {len(copies)} models for {len(plans)} retrainings")
        return list(map(self._checked_refit, copies))

    def _checked_with_last_user(self, model: Any, data: Dataset) -> "GuardedModel":
        return GuardedModel(model, self._recommender, data)


def _scores(answer: Any, shape: tuple[int, ...], rule: str) -> Floats:
    scores = np.asarray(answer)
    if scores.shape != shape:
        raise ValueError(f"{rule}, which is {shape} here, not {scores.shape}")
    if scores.dtype.kind != "f":
        scores = scores.astype(float)
    if scores.size and not scores.max() < np.inf:
        raise ValueError(f"{rule} as a number for every item, without NaN or infinity")
    return scores
