"""Questions about one user, answered from a finished run."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import attrs
import numpy as np
from attrs import frozen

from cfxkit import boundary
from cfxkit.arrays import Floats, Indices
from cfxkit.config.pipeline import EVERYONE
from cfxkit.config.restoring import restore_generator, restore_recommender
from cfxkit.context import Context
from cfxkit.data.dataset import Dataset
from cfxkit.errors import InputError
from cfxkit.lookup import find_item, find_user
from cfxkit.preparation import load_model
from cfxkit.protocols import Influence, Model, Refit, WhatIf
from cfxkit.ranking import best_unseen
from cfxkit.records import Evidence, Outcome, Query
from cfxkit.registry import Registry
from cfxkit.results import Explanation, Run
from cfxkit.run_folder import REPORT, as_run, open_data
from cfxkit.what_if.models import Edited
from cfxkit.what_if.probe import Probe
from cfxkit.wording import answer_in_words

Who = str | int | Sequence[Any] | Mapping[Any, float]
"""A user's ID; or a new user's history, oldest first, as item IDs or as a mapping from them to ratings."""

_NEW_USER = "(new)"
_ITEMS_ESTIMATED = 100


@frozen
class Recommendations:
    items: list[str]
    titles: list[str]
    scores: list[float]
    evidence: Evidence
    """`exact` where they are the model's own scores; else `refit` or `estimated`."""


@frozen(eq=False)
class _Subject:
    user: int
    data: Dataset
    model: Model
    scores: Floats
    evidence: Evidence

    def top(self, count: int, scores: Floats | None = None) -> tuple[Indices, Floats]:
        own = self.scores if scores is None else scores
        if count < 1:
            raise InputError("count must be 1 or more.")
        items, values = best_unseen(own[None], np.array([self.user]), self.data, count)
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
        self._data, self._seed = open_data(run), config["seed"]
        self._recommender = restore_recommender(recommender or config["recommender"], self._registry)
        self._offers = self._recommender.instance.offers
        if lost := [
            name for name in run.manifest["files"] if name != REPORT and not (run.folder / name).exists()
        ]:
            raise InputError(f"{run.folder} lacks {lost[0]}. Repeat the run to write it again.")
        self._model: Model = load_model(self._recommender, self._data, run.folder)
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
        return self._listed(*subject.top(count), subject.evidence)

    @property
    def answers_why_not(self) -> bool:
        return bool({"what-if", "refit"} & set(self._offers))

    def influence(self, who: Who) -> dict[str, float]:
        """By item of the history, how far it raises the first recommendation's score; empty if unknown."""
        subject = self._subject(who)
        users, history, first = (
            np.array([subject.user]),
            subject.data.train.of(subject.user),
            subject.top(1)[0],
        )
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
        if "what-if" in self._offers:
            scores = Edited(cast(WhatIf, subject.model), subject.data, {subject.user: gone}).score(users)[0]
            return self._listed(*subject.top(count, scores), "exact")
        if "refit" in self._offers:
            # A refit moves the scores even without an edit, and that part is not the edit's doing.
            after, before = (
                cast(Refit, subject.model).refit(users, [own]).score(users)[0] for own in (gone, [])
            )
            return self._listed(*subject.top(count, subject.scores + (after - before)), "refit")
        if "influence" not in self._offers:
            raise InputError(f"{self._recommender.name} offers no way to tell the effect of an interaction.")
        items, values = subject.top(max(count, _ITEMS_ESTIMATED))
        (influence,) = cast(Influence, subject.model).influence(users, items[None])
        scores = np.full(len(subject.scores), -np.inf)
        scores[items] = values - influence[:, np.isin(history, gone)].sum(1)
        return self._listed(*subject.top(count, scores), "estimated")

    def why(self, who: Who, item: Any = None) -> Explanation:
        """What keeps an unseen item, by default the first, above those that follow it."""
        return self._search(self._subject(who), item, None)

    def why_not(self, who: Who, item: Any) -> Explanation:
        """What keeps an unseen item below the first."""
        return self._search(self._subject(who), None, item)

    def _search(self, subject: _Subject, item: Any, wanted: Any) -> Explanation:
        data, history = subject.data, subject.data.train.of(subject.user)
        order = np.argsort(-subject.scores, kind="stable")
        if not len(order := order[~np.isin(order, history)]):
            return Explanation.of(
                Outcome(subject.user, "none_found"), str(self._generator["use"]), EVERYONE, data
            )
        start, rival = (None if name is None else self._place(name, order) for name in (item, wanted))
        if rival == 0:
            raise InputError(f"{data.label(order[0])} is already this user's first recommendation.")
        table = self._generator | ({} if rival is None else {"replacement": data.item_ids[order[rival]]})
        generator, start = restore_generator(table, self._recommender, self._registry), start or 0
        ranking = order[start : start + generator.depth]
        query = Query.whole(subject.user, data, ranking, subject.scores[ranking], order[:start])
        context = Context(data, self._seed, model=subject.model).for_component(generator)
        (proposal,) = boundary.generate(generator, context, [query])
        choice = min(proposal.candidates, key=lambda candidate: len(candidate.removed), default=None)
        chosen = choice and boundary.settled(choice, query)
        outcome = Outcome(
            subject.user, proposal.status(chosen), query.recommended, chosen, error=proposal.error
        )
        place = start if rival is None else rival
        text = answer_in_words(outcome, data, int(order[place]), place + 1)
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

    def _listed(self, items: Indices, scores: Floats, evidence: Evidence) -> Recommendations:
        ids, titles = ([names[item] for item in items] for names in (self._data.item_ids, self._data.titles))
        return Recommendations(ids, titles, scores.tolist(), evidence)
