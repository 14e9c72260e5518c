"""All that a finished run can say about one user. `explain` prints it, and `serve` shows it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from attrs import frozen

from cfxkit.api.editing import ReasonEditor
from cfxkit.api.questions import Questions, Recommendations
from cfxkit.base.errors import InputError
from cfxkit.components.records import EVERYONE
from cfxkit.data.lookup import find_item, find_user
from cfxkit.models.capabilities import Evidence
from cfxkit.results.folder import as_run, open_data
from cfxkit.results.records import Explanation, ReasonExplanation, Run

_LIST_LENGTH = 10
_ALTERNATIVES = 3


@frozen
class HistoryItem:
    item: str
    popularity: float
    """The share of users who have it."""
    influence: float | None
    """On the first recommendation's score; None where the recommender cannot say."""


@frozen
class UserAnswer:
    user: str
    cohort: str
    history: list[HistoryItem]
    """Oldest first."""
    recommendations: Recommendations | None
    explanations: list[Explanation]
    """The run's own; for a user whom it did not explain, one that was searched for now."""
    rankings: list[ReasonExplanation]
    titles: dict[str, str]
    """Of every item named here."""
    notes: list[str]


@frozen
class WhatIfAnswer:
    user: str
    without: list[str]
    recommendations: Recommendations
    former_ranks: list[int | None]
    """For each item, its rank from 1 with the whole history; None if it was not in that list."""
    exact: bool
    evidence: Evidence


class Inspector:
    """Items may be given by ID or by title. The arguments are those of `Questions` and `ReasonEditor`."""

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        *,
        recommender: object | None = None,
        llm: Mapping[str, Any] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        self.run = as_run(run)
        self.data = open_data(self.run)
        self._recommender, self._llm, self._plugins = recommender, llm, plugins
        self._editors: dict[str, ReasonEditor] = {}
        self._rows: dict[str, list[Explanation | ReasonExplanation]] = defaultdict(list)
        for row in self.run.explanations:
            self._rows[row.user].append(row)
        if recommender is not None or plugins:
            self.questions  # noqa: B018, so that a model which is not the run's is refused at once

    @cached_property
    def questions(self) -> Questions:
        return Questions(self.run, recommender=self._recommender, plugins=self._plugins)

    def users(self, start: str = "", count: int = 20) -> list[str]:
        """Those whom the run explained, and then the others, whose ID starts like this."""
        found = (user for user in {**self._rows, **self.data.user_index} if user.startswith(start))
        return [user for user, _ in zip(found, range(count), strict=False)]

    def user(self, user: str) -> UserAnswer:
        """If the recommender cannot be loaded, just what the run stored, with a note that says why."""
        data, index = self.data, find_user(self.data, user)
        rows, history = self._rows.get(user := data.user_ids[index], []), data.train.of(index).tolist()
        sets = [row for row in rows if isinstance(row, Explanation)]
        listed, influences, notes = None, {}, []
        try:
            listed = self.questions.recommend(user, _LIST_LENGTH)
            influences = self.questions.influence(user) if listed.items else {}
            sets = sets or [self.questions.why(user)]
        except InputError as error:
            notes.append(str(error))
        ranked = [row for row in rows if isinstance(row, ReasonExplanation)]
        entries = [
            HistoryItem(own := data.item_ids[item], float(data.popularity[item]), influences.get(own))
            for item in history
        ]
        named = [entry.item for entry in entries] + (listed.items if listed else [])
        named += [item for row in sets for item in (row.recommended, row.replacement) if item is not None]
        named += [item for row in ranked for item in row.candidates]
        titles = {item: data.title(data.item_index[item]) for item in named}
        return UserAnswer(
            user, rows[0].cohort if rows else EVERYONE, entries, listed, sets, ranked, titles, notes
        )

    def alternatives(self, answer: UserAnswer) -> list[Explanation]:
        """What it would take for each of the next few items to overtake the first, if that can be asked."""
        listed = answer.recommendations
        if listed is None or listed.ranks.count(1) != 1:
            return []
        following = listed.items[1 : 1 + _ALTERNATIVES]
        return [self.why_not(answer.user, item) for item in following if self.questions.answers_why_not]

    def why_not(self, user: str, item: str) -> Explanation:
        find_user(self.data, user)
        return self.questions.why_not(user, self._id(item))

    def what_if(self, user: str, without: Iterable[str]) -> WhatIfAnswer:
        user = self.data.user_ids[find_user(self.data, user)]
        gone, before = list(map(self._id, without)), self.questions.recommend(user, _LIST_LENGTH)
        after = self.questions.what_if(user, gone, _LIST_LENGTH) if gone else before
        former = dict(zip(before.items, before.ranks, strict=True))
        ranks = [former.get(item) for item in after.items]
        return WhatIfAnswer(user, gone, after, ranks, after.evidence == "exact", after.evidence)

    def rerank(self, user: str, method: str, reasons: Sequence[str]) -> ReasonExplanation:
        """A reasons method's ranking from just these reasons."""
        if method not in self._editors:
            self._editors[method] = ReasonEditor(self.run, method, llm=self._llm, plugins=self._plugins)
        editor = self._editors[method]
        return editor.rank(user, drop=editor.original(user).reasons, add=reasons)

    def _id(self, item: str) -> str:
        return self.data.item_ids[find_item(self.data, item, by_title=True)]
