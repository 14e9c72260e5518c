"""Questions about one user, answered from a finished run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np
from attrs import frozen

from cfxkit.base.arrays import Floats, Indices
from cfxkit.base.errors import InputError
from cfxkit.components.context import Context
from cfxkit.components.probe import Probe
from cfxkit.components.records import EVERYONE, Outcome, Query
from cfxkit.data.dataset import Dataset
from cfxkit.data.lookup import find_item, find_user
from cfxkit.engine import guards
from cfxkit.engine.agreement import compared_claims
from cfxkit.engine.model_identity import open_model
from cfxkit.models.capabilities import Evidence, Influence, Model, WhatIf
from cfxkit.models.history import Edited
from cfxkit.models.ranking import best_unseen, count_chosen, shared_ranks
from cfxkit.models.trials import quick_evidence, scores_without
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.restoring import restore_generator, restore_recommender
from cfxkit.results.folder import as_run, open_data
from cfxkit.results.records import Explanation, Run
from cfxkit.results.wording import answer_in_words, stronger_check_in_words

Who = str | int | Sequence[Any] | Mapping[Any, float]
"""A user's ID; or a new user's history, oldest first, as item IDs or as a mapping from them to ratings."""

_NEW_USER = "(new)"
_ALL_TIED = "The model has nothing on this history that sets any item apart: its best scores are tied."
_REST_TIED = "The list ends here, as the next items are tied."


@frozen
class Recommendations:
    items: list[str]
    titles: list[str]
    scores: list[float]
    evidence: Evidence
    """`exact` where they are the model's own scores; else `refit` or `estimated`."""
    ranks: list[int]
    """From 1. Items that tie share a rank, and their order is not the model's choice."""
    notes: list[str]
    """Why the list is short, and what a stronger check of the same edit found."""


@frozen(eq=False)
class _Subject:
    user: int
    data: Dataset
    model: Model
    scores: Floats
    evidence: Evidence

    def top(self, count: int, scores: Floats | None = None) -> tuple[Indices, Floats]:
        """Up to `count` unseen items, by these scores or else the user's."""
        scores = self.scores if scores is None else scores
        items, values = best_unseen(scores[None], np.array([self.user]), self.data, count)
        return items[values > -np.inf], values[values > -np.inf]


class Questions:
    """Why, why not and what if, for any user of a run's data or a new one.

    Args:
        run: a finished run, or its folder.
        recommender: for a run on `from_function` or `from_torch`, the same object again.
        generator: what searches for sets, as in a pipeline. `why_not` needs one with a `replacement` option.
            Default: `verified`, testing by refit where the model has no what-if.
        plugins: as for `cfxkit.run`.
    """

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        *,
        recommender: object | None = None,
        generator: str | Mapping[str, Any] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        run = as_run(run)
        config, self._registry = run.manifest["config"], Registry.with_plugins(plugins)
        self._retrained: dict[tuple[str, frozenset[str]], list[Explanation]] = defaultdict(list)
        for row in run.explanations:
            if isinstance(row, Explanation) and row.evidence == "retrained":
                self._retrained[row.user, frozenset(row.removed)].append(row)
        self._data, self._seed = open_data(run), config["seed"]
        self._recommender = restore_recommender(recommender or config["recommender"], self._registry)
        self._offers = self._recommender.instance.offers
        self._model: Model = open_model(run, self._recommender, self._data)
        default = {"use": "verified", "budget": 0} if self.answers_why_not else {"use": "accent"}
        self._generator: dict[str, Any] = (
            dict(generator)
            if isinstance(generator, Mapping)
            else {"use": generator}
            if generator
            else default
        )

    def recommend(self, who: Who, count: int = 10) -> Recommendations:
        subject = self._subject(who)
        return self._listed(subject, subject.scores, count, subject.evidence)

    @property
    def answers_why_not(self) -> bool:
        return bool({"what-if", "refit"} & set(self._offers))

    def influence(self, who: Who) -> dict[str, float]:
        """By item of the history, how far it raises the first recommendation's score; empty if unknown."""
        subject = self._subject(who)
        users = np.array([subject.user])
        history = subject.data.train.of(subject.user)
        first, scores = subject.top(2)
        if not _has_first(scores):
            return {}
        first = first[:1]
        if "what-if" in self._offers:
            query = Query.whole(subject.user, subject.data)
            values = Probe(query, cast(WhatIf, subject.model), subject.data.n_items).slopes(first)
        elif "influence" in self._offers:
            values = cast(Influence, subject.model).influence(users, first[None])[0]
        else:
            return {}
        return dict(
            zip((self._data.item_ids[item] for item in history), values.ravel().tolist(), strict=False)
        )

    def what_if(self, who: Who, without: Iterable[Any], count: int = 10) -> Recommendations:
        """The list if these interactions were gone. They still count as seen."""
        subject = self._subject(who)
        users, history = np.array([subject.user]), subject.data.train.of(subject.user)
        gone = [
            find_item(self._data, item) for item in ([without] if isinstance(without, str | int) else without)
        ]
        if foreign := sorted(set(gone).difference(history.tolist())):
            raise InputError(f"{self._data.label(foreign[0])} is not in this user's training history.")
        evidence = quick_evidence(self._offers)
        if evidence is None:
            raise InputError(f"{self._recommender.name} offers no way to tell the effect of an interaction.")
        scores = scores_without(subject.model, evidence, subject.data, users, [gone])[0]
        listed = self._listed(subject, scores, count, evidence)
        return attrs.evolve(listed, notes=[*self._stronger_check(subject, gone, scores), *listed.notes])

    def _stronger_check(self, subject: _Subject, removed: Sequence[int], scores: Floats) -> list[str]:
        """What the run's retraining without the same items found, unless `scores` show just that."""
        data = subject.data
        named = frozenset(data.item_ids[item] for item in removed)
        notes = []
        for row in self._retrained.get((data.user_ids[subject.user], named), []):
            recommended = data.item_index[str(row.recommended)]
            replacement = data.item_index[str(row.replacement)]
            if row.holds:
                agrees = subject.top(1, scores)[0].tolist() == [replacement]
            else:
                agrees = scores[replacement] <= scores[recommended]
            if not agrees:
                labels = data.label(recommended), data.label(replacement)
                notes.append(stronger_check_in_words(*labels, bool(row.holds)))
        return list(dict.fromkeys(notes))

    def why(self, who: Who, item: Any = None) -> Explanation:
        """What keeps an unseen item, by default the first, above those that follow it."""
        return self._search(self._subject(who), item, None)

    def why_not(self, who: Who, item: Any) -> Explanation:
        """What keeps an unseen item below the first."""
        return self._search(self._subject(who), None, item)

    def _search(self, subject: _Subject, item: Any, wanted: Any) -> Explanation:
        data, history = subject.data, subject.data.train.of(subject.user)
        order = np.argsort(-subject.scores, kind="stable")
        order = order[~np.isin(order, history) & (subject.scores[order] > -np.inf)]
        if not _has_first(subject.scores[order[:2]]):
            nothing = Outcome(subject.user, "none_found")
            return Explanation.of(nothing, str(self._generator["use"]), EVERYONE, data)
        start, rival = (None if name is None else self._place(name, order) for name in (item, wanted))
        ranks = shared_ranks(subject.scores[order])
        if start and ranks.count(ranks[start]) > 1:
            raise InputError(
                f"{data.label(order[start])} ties with {ranks.count(ranks[start]) - 1:,} other items, "
                "so the model did not choose its place."
            )
        if rival == 0:
            raise InputError(f"{data.label(order[0])} is already this user's first recommendation.")
        table = self._generator | ({} if rival is None else {"replacement": data.item_ids[order[rival]]})
        generator, start = restore_generator(table, self._recommender, self._registry), start or 0
        # A rival that was asked for need not be one that the model chose.
        depth = generator.depth if rival else count_chosen(subject.scores[order[start:]], generator.depth)
        ranking = order[start : start + depth]
        query = Query.whole(subject.user, data, ranking, subject.scores[ranking], order[:start])
        context = generator.bind(Context(data, self._seed, model=subject.model))
        (proposal,) = guards.generate(generator, context, [query])
        choice = min(proposal.candidates, key=lambda candidate: len(candidate.removed), default=None)
        chosen = choice and guards.settled(choice, query)
        outcome = Outcome(
            subject.user, proposal.status(chosen), query.recommended, chosen, error=proposal.error
        )
        notes = []
        evidence = quick_evidence(self._offers)
        if chosen and chosen.holds and evidence not in (None, "exact"):
            (chosen,) = compared_claims(subject.model, evidence, data, [outcome])
            outcome = attrs.evolve(outcome, chosen=chosen)
            if chosen.evidence != "retrained" and self._retrained:
                users = np.array([subject.user])
                scores = scores_without(subject.model, evidence, data, users, [chosen.removed])[0]
                notes = self._stronger_check(subject, chosen.removed, scores)
        place = start if rival is None else rival
        text = " ".join([answer_in_words(outcome, data, int(order[place]), ranks[place]), *notes])
        return attrs.evolve(Explanation.of(outcome, generator.name, EVERYONE, data), text=text)

    def _place(self, name: Any, order: Indices) -> int:
        if not len(found := np.flatnonzero(order == (item := find_item(self._data, name)))):
            raise InputError(
                f"{self._data.label(item)} is in this user's history, so it is never recommended."
            )
        return int(found[0])

    def _subject(self, who: Who) -> _Subject:
        if isinstance(who, str) or not isinstance(who, Iterable):
            user = find_user(self._data, who, "For a new user, give a list of items.")
            return _Subject(user, self._data, self._model, self._model.score(np.array([user]))[0], "exact")
        liked = float(np.nanmax(self._data.train.ratings, initial=1))
        rated = {
            find_item(self._data, item): who[item] if isinstance(who, Mapping) else liked for item in who
        }
        if not rated:
            raise InputError("A new user's history needs at least one item.")
        data = self._data.with_user(
            _NEW_USER, np.array(list(rated)), np.array(list(rated.values()), np.float32)
        )
        users = np.array([self._data.n_users])
        if "what-if" in self._offers:
            return _Subject(
                users[0],
                data,
                self._model,
                Edited(cast(WhatIf, self._model), data, {}).score(users)[0],
                "exact",
            )
        if not hasattr(self._model, "with_last_user"):
            raise InputError(f"{self._recommender.name} cannot score a user whom it was not trained on.")
        model = self._model.with_last_user(data)
        return _Subject(users[0], data, model, model.score(users)[0], "refit")

    def _listed(self, subject: _Subject, scores: Floats, count: int, evidence: Evidence) -> Recommendations:
        if count < 1:
            raise InputError("count must be 1 or more.")
        items, values = subject.top(count + 1, scores)
        # What is left of a score once its parts are taken away is rounding, on the scale of the whole.
        scale = float(np.abs(subject.top(1)[1]).sum())
        chosen = count_chosen(values, count, scale)
        notes = []
        if chosen < min(count, len(items)):
            notes.append(_REST_TIED if chosen else _ALL_TIED)
        return Recommendations(
            items=[self._data.item_ids[item] for item in items[:chosen]],
            titles=[self._data.title(item) for item in items[:chosen]],
            scores=values[:chosen].tolist(),
            evidence=evidence,
            ranks=shared_ranks(values[:chosen], scale),
            notes=notes,
        )


def _has_first(best_two: Floats) -> bool:
    return count_chosen(best_two, 1) == 1
