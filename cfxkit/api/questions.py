"""Questions about one user, answered from a finished run."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from cfxkit.api.answers import HistoryItem, ItemMatch, Recommendations, UserAnswer
from cfxkit.api.edited_models import OnOtherData
from cfxkit.api.subject import Subject
from cfxkit.base.arrays import Floats
from cfxkit.base.errors import InputError, suggest
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import EVERYONE, LIST_LENGTH, Outcome, ReasonOutcome, Slate
from cfxkit.data.lookup import find_item, find_user, search_items
from cfxkit.engine import guards
from cfxkit.engine.answering import Answerer
from cfxkit.engine.model_identity import open_model
from cfxkit.engine.stages import Result
from cfxkit.engine.verifying import verify
from cfxkit.models.model import Model
from cfxkit.models.ranking import ranks_among
from cfxkit.models.retraining import RetrainSettings
from cfxkit.pipeline.component import Component
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.restoring import Restorer, restore_recommender
from cfxkit.pipeline.spec import Method, Rules
from cfxkit.pipeline.validation import QUICK_GENERATORS
from cfxkit.results.folder import as_run, open_data
from cfxkit.results.records import Explanation, ReasonExplanation, Run
from cfxkit.results.wording import listing, stronger_check_in_words, why_not_in_words

Who = str | int | Sequence[Any] | Mapping[Any, float]
"""A user's ID; or a new user's history, oldest first, as items or as a mapping from them to ratings."""

_NEW_USER = "(new)"
_MOST_EDITS_NAMED = 3


class Questions:
    """Why, why not and what if, for a user of a run's data or a new one. An item is an ID or a title.

    Args:
        run: a finished run, or its folder.
        recommender: for a run on `from_function` or `from_torch`, the same object again.
        generator: what searches for sets in place of the run's methods, as in a pipeline. `why_not` needs
            one with a `replacement` option, and by default uses `verified` without retraining.
        llm: keys of `[llm]` that replace the run's. Where the run named an address or a key's variable, they
            must be given again, so that a folder from someone else cannot send your key anywhere.
        plugins: as for `cfxkit.run`.
        load_model: whether to load and check the recommender now, and not when a question first needs it.
    """

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        *,
        recommender: object | None = None,
        generator: str | Mapping[str, Any] | None = None,
        llm: Mapping[str, Any] | None = None,
        plugins: Sequence[object] = (),
        load_model: bool = True,
    ) -> None:
        self.run = as_run(run)
        self.data = open_data(self.run)
        self._config = self.run.manifest["config"]
        self._given_recommender = recommender
        self._generator = {"use": generator} if isinstance(generator, str) else generator
        self._restorer = Restorer(self._config, Registry.with_plugins(plugins), llm)
        eligibility = Rules(**self._config.get("rules", {})).eligibility(self.data)
        retraining = RetrainSettings(random_control=False)
        self._context = Context(
            self.data, self._config["seed"], eligibility=eligibility, retraining=retraining
        )
        self._methods: dict[str, Method] = {}
        self._rankers: dict[str, tuple[Component[Any], Context]] = {}
        self._rows: dict[str, list[Explanation | ReasonExplanation]] = defaultdict(list)
        for row in self.run.explanations:
            self._rows[row.user].append(row)
        if load_model:
            self._model  # noqa: B018

    @property
    def methods(self) -> list[str]:
        """The run's methods that `why` can ask."""
        return [name for name, table in self._config["methods"].items() if "generator" in table]

    @property
    def list_length(self) -> int:
        """Of the list that is shown for a user, which holds every item that the run explained."""
        top: int = self._config.get("explain", {}).get("top", 1)
        return max(LIST_LENGTH, top)

    @property
    def answers_why_not(self) -> bool:
        return bool({"what-if", "refit"} & self._recommender.offers)

    def users(self, start: str = "", count: int = 20) -> list[str]:
        """Those whom the run explained, and then the others, whose ID starts like this."""
        everyone = {**self._rows, **self.data.user_index}
        return list(islice((user for user in everyone if user.startswith(start)), count))

    def search(self, text: str, count: int = LIST_LENGTH) -> list[ItemMatch]:
        """The items that best match a title, some of its words, or an ID."""
        matches = search_items(self.data, text, count)
        return [ItemMatch(self.data.item_ids[item], self.data.title(item)) for item in matches]

    def user(self, user: str) -> UserAnswer:
        """All about one user. If the recommender cannot be loaded, what the run stored, with a note."""
        data = self.data
        index = find_user(data, user)
        user = data.user_ids[index]
        rows = self._rows.get(user, [])
        sets = [row for row in rows if isinstance(row, Explanation)]
        ranked = [row for row in rows if isinstance(row, ReasonExplanation)]
        listed = None
        influences = {}
        notes = []
        try:
            listed = self.recommend(user, self.list_length)
            influences = self.influence(user)
            if not sets and self.methods:
                sets = [self.why(user)]
        except InputError as error:
            notes.append(str(error))
        history = [
            HistoryItem(
                data.item_ids[item], float(data.popularity[item]), influences.get(data.item_ids[item])
            )
            for item in data.train.of(index).tolist()
        ]
        named = [entry.item for entry in history] + (listed.items if listed else [])
        named += [item for row in sets for item in (row.recommended, row.replacement) if item is not None]
        named += [item for row in sets for item in (*row.added, *row.leaving)]
        named += [item for row in ranked for item in row.candidates]
        titles = {item: data.title(data.item_index[item]) for item in named}
        cohort = rows[0].cohort if rows else EVERYONE
        return UserAnswer(user, cohort, history, listed, sets, ranked, titles, notes)

    def recommend(self, who: Who, count: int = LIST_LENGTH) -> Recommendations:
        return self._subject(who).recommendations(count)

    def influence(self, who: Who, item: Any = None) -> dict[str, float]:
        """How far each item of the history raises an item, by default the first; empty if unknown."""
        subject = self._subject(who)
        wanted = subject.target(None, 1).item if item is None else self._item(item)
        values = None if wanted is None else subject.influence_on(wanted)
        if values is None:
            return {}
        history = subject.data.train.of(subject.user)
        return dict(zip((self.data.item_ids[seen] for seen in history), values.tolist(), strict=True))

    def what_if(self, who: Who, without: Iterable[Any], count: int = LIST_LENGTH) -> Recommendations:
        """The list if these interactions were gone. They still count as seen."""
        subject = self._subject(who)
        removed = self._items(without)
        scores = subject.scores_without(removed)
        listed = subject.listed_by(scores, count)
        return attrs.evolve(listed, notes=[*self._stronger_checks(subject, removed, scores), *listed.notes])

    def rank(self, who: Who, item: Any, without: Iterable[Any] = ()) -> int:
        """An unseen item's place in the list, from 1, however low it is. A tie counts against it."""
        return self._subject(who).rank_of(self._item(item), self._items(without))

    def why(
        self, who: Who, item: Any = None, method: str | None = None, without: Iterable[Any] = ()
    ) -> Explanation:
        """What a method of the run says about an item of the user's list, by default the first of each.

        The run's own answer is given where it has one. Any other is searched for now, under the method's
        options and the run's rules, but without retraining. With `without`, the answer is for the list that
        `what_if` gives, and cites none of those items.
        """
        subject = self._subject(who)
        wanted = None if item is None else self._item(item)
        removed = self._items(without)
        if method is None and (self._generator or not self.methods):
            return self._by_generator(subject, removed, wanted, {})
        name = self.methods[0] if method is None else method
        if name not in self.methods:
            raise InputError(f"The run has no method {name!r} that gives sets. {suggest(name, self.methods)}")
        stored = None if removed else self._stored(subject, wanted, name)
        if stored:
            return stored
        try:
            restored = self._method(name)
        except InputError:
            if method is not None:
                raise
            return self._by_generator(subject, removed, wanted, {})
        return self._explanation(subject, removed, wanted, name, restored)

    def why_not(self, who: Who, item: Any, without: Iterable[Any] = ()) -> Explanation:
        """What keeps an unseen item below the first. `without` is as for `why`."""
        subject = self._subject(who)
        rival = self._item(item)
        removed = self._items(without)
        label = self.data.label(rival)
        rank = subject.rank_of(rival, removed)
        if rank == 1:
            raise InputError(f"{label} is already this user's first recommendation.")
        if not self._generator and not self.answers_why_not:
            raise InputError(
                f"{label} is number {rank:,}. What keeps it there cannot be checked, "
                "as this recommender offers neither what-if nor refit."
            )
        row = self._by_generator(subject, removed, None, {"replacement": self.data.item_ids[rival]})
        return attrs.evolve(row, text=why_not_in_words(row.text, label, rank))

    def ranking(self, user: str, method: str | None = None) -> ReasonExplanation:
        """What the run's method with reasons, by default its first, ranked for this user."""
        name = self.reason_method(method)
        for row in self._rows.get(user, []):
            if isinstance(row, ReasonExplanation) and row.method == name:
                return row
        ranked = (row.user for row in self.run.explanations if row.method == name)
        raise InputError(f"{name} ranked nothing for the user {user!r}. {suggest(str(user), ranked)}")

    def rerank(self, user: str, reasons: Sequence[str], method: str | None = None) -> ReasonExplanation:
        """The user's candidates, ranked again from just these reasons."""
        row = self.ranking(user, method)
        ranker, context = self.ranker(row.method)
        texts = tuple(dict.fromkeys(" ".join(text.split()) for text in reasons if text.strip()))
        if not texts and ranker.member("needs_reasons"):
            raise InputError(f"The ranker {ranker.name!r} needs at least one reason. Keep one, or add one.")
        index = self.data.user_index[user]
        candidates = np.array([self.data.item_index[item] for item in row.candidates])
        slate = Slate(index, self.data.train.of(index), candidates, np.zeros(len(candidates)))
        (ranking,) = guards.rank(ranker, context, [slate], [texts])
        edited = ReasonExplanation.of(
            ReasonOutcome(slate, (), texts, ranking), row.method, row.cohort, self.data
        )
        return attrs.evolve(edited, positives=row.positives, recommender_ranking=row.recommender_ranking)

    def reason_method(self, method: str | None = None) -> str:
        """The name of one of the run's methods that has reasons, by default the first."""
        pools = self.run.manifest["reasons"]
        name = method or next(iter(pools), "")
        if name not in pools:
            raise InputError(f"The run has no method {name!r} with reasons. {suggest(name, pools)}")
        return name

    def ranker(self, method: str) -> tuple[Component[Any], Context]:
        """Loads a method's ranker, with the context that it works in."""
        if method not in self._rankers:
            ranker = self._restorer.ranker(method)
            pool = ReasonPool.load(self.run.folder / Path(self.run.manifest["reasons"][method]["file"]).name)
            self._rankers[method] = ranker, ranker.bind(attrs.evolve(self._context, reasons=pool))
        return self._rankers[method]

    @cached_property
    def _recommender(self) -> Component[Any]:
        saved = self._given_recommender or self._config["recommender"]
        return restore_recommender(saved, self._restorer.registry)

    @cached_property
    def _model(self) -> Model:
        model: Model = open_model(self.run, self._recommender, self.data)
        return model

    def _item(self, name: Any) -> int:
        return find_item(self.data, name)

    def _items(self, names: Iterable[Any]) -> list[int]:
        several = [names] if isinstance(names, str | int) else names
        return list(dict.fromkeys(map(self._item, several)))

    def _subject(self, who: Who) -> Subject:
        offers = self._recommender.offers
        eligibility = self._context.eligibility
        if isinstance(who, str) or not isinstance(who, Iterable):
            user = find_user(self.data, who, "For a new user, give a list of items.")
            return Subject(user, self._model, offers, eligibility)
        liked = float(np.nanmax(self.data.train.ratings, initial=1))
        rated = {self._item(item): who[item] if isinstance(who, Mapping) else liked for item in who}
        if not rated:
            raise InputError("A new user's history needs at least one item.")
        data = self.data.with_user(
            _NEW_USER, np.array(list(rated)), np.array(list(rated.values()), np.float32)
        )
        eligibility = attrs.evolve(eligibility, data=data)
        if "what-if" in offers:
            return Subject(self.data.n_users, OnOtherData(self._model, data), offers, eligibility)
        model = self._model.with_last_user(data)
        if model is None:
            raise InputError(f"{self._recommender.name} cannot score a user whom it was not trained on.")
        return Subject(self.data.n_users, model, offers, eligibility, "refit")

    def _sets_of(self, subject: Subject) -> list[Explanation]:
        rows = self._rows.get(subject.data.user_ids[subject.user], []) if subject.data is self.data else []
        return [row for row in rows if isinstance(row, Explanation)]

    def _stored(self, subject: Subject, item: int | None, method: str) -> Explanation | None:
        rows = [row for row in self._sets_of(subject) if row.method == method and row.status != "error"]
        if item is not None:
            rows = [row for row in rows if row.recommended == self.data.item_ids[item]]
        return next(iter(rows), None)

    def _method(self, name: str) -> Method:
        if name not in self._methods:
            self._methods[name] = self._restorer.method(name, self._recommender)
        return self._methods[name]

    def _by_generator(
        self, subject: Subject, removed: Sequence[int], item: int | None, options: Mapping[str, Any]
    ) -> Explanation:
        offers = subject.offers
        default = next(
            (table for needs, table in QUICK_GENERATORS if needs & offers), QUICK_GENERATORS[-1][1]
        )
        method = self._restorer.generator({**(self._generator or default), **options}, self._recommender)
        if removed and self._generator and "retrain" in method.generator.needs:
            raise InputError(
                "A generator that retrains cannot answer for an edited history, whose list is only an "
                "estimate. Leave out `without` or `generator`."
            )
        return self._explanation(subject, removed, item, method.generator.name, method)

    def _outcome(self, subject: Subject, item: int | None, name: str, method: Method) -> Outcome:
        methods = {**self._named_by(method), name: method}
        depth = max(step.depth for needed in methods.values() for step in needed.components)
        context = attrs.evolve(
            self._context, data=subject.data, eligibility=subject.eligibility, model=subject.model
        )
        answerer = Answerer(context, Result([subject.target(item, depth)]))
        for needed_name, needed in methods.items():
            outcomes = answerer.answer(needed_name, needed).value
        # An estimate is no check, and a refit must not overrule a generator's own retraining.
        chosen = outcomes[0].chosen
        checkable = subject.check and subject.check.evidence != "estimated"
        how = "refit" if checkable and not (chosen and chosen.evidence == "retrained") else "none"
        return verify(outcomes, how, subject.model, subject.offers, context)[0]

    def _named_by(self, method: Method) -> dict[str, Method]:
        """The methods whose results it needs, each after those that it needs in turn."""
        named: dict[str, Method] = {}
        for step in method.components:
            for name in step.method_references.values():
                named |= {**self._named_by(self._method(name)), name: self._method(name)}
        return named

    def _explanation(
        self, subject: Subject, removed: Sequence[int], item: int | None, name: str, method: Method
    ) -> Explanation:
        """Searches for it now, in the history less `removed`."""
        if removed and item is not None:
            subject.rank_of(item, removed)  # refuses an item that the edited list cannot hold
        edited = subject.without(removed)
        outcome = self._outcome(edited, item, name, method)
        stored = self._sets_of(subject)
        row = Explanation.of(outcome, name, stored[0].cohort if stored else EVERYONE, edited.data)
        sentences = [row.text]
        if removed:
            sentences.append(self._edit_in_words(removed, edited))
        if row.evidence == "refit":
            both = [*removed, *outcome.claim.removed]
            named = {self.data.item_ids[gone] for gone in both}
            if any(named == set(earlier.removed) for earlier in stored):
                sentences += self._stronger_checks(subject, both, subject.scores_without(both))
        return attrs.evolve(row, text=" ".join(sentences))

    def _edit_in_words(self, removed: Sequence[int], edited: Subject) -> str:
        gone = listing([self.data.label(item) for item in removed], _MOST_EDITS_NAMED)
        kind = "list" if edited.evidence == "exact" else "estimated list"
        return f"This is for the {kind} without {gone}."

    def _stronger_checks(self, subject: Subject, removed: Sequence[int], scores: Floats) -> list[str]:
        """What the run's retrainings without the same items found, unless `scores` show just that."""
        named = {self.data.item_ids[item] for item in removed}
        rows = [
            row for row in self._sets_of(subject) if row.evidence == "retrained" and set(row.removed) == named
        ]
        results = (self._difference(row, scores) for row in rows)
        return [stronger_check_in_words(result) for result in dict.fromkeys(results) if result]

    def _difference(self, row: Explanation, scores: Floats) -> str | None:
        data = self.data
        item = data.item_index[str(row.recommended)]
        if row.replacement is None:
            same_rank = ranks_among(scores[None], np.array([item]))[0] == row.rank_without
            return None if same_rank else f"put {data.label(item)} at number {row.rank_without:,}"
        replacement = data.item_index[row.replacement]
        order = f"{data.label(replacement)} above {data.label(item)}"
        if row.holds:
            return None if scores.argmax() == replacement else f"put {order}"
        return f"did not show that removing them puts {order}" if scores[replacement] > scores[item] else None
