"""Two narrower views of `Questions`: the explorer's answers, and the editing of reasons."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cfxkit.api.answers import RankAnswer, UserAnswer, WhatIfAnswer
from cfxkit.api.questions import Questions
from cfxkit.base.errors import InputError, suggest
from cfxkit.data.lookup import find_item, find_user
from cfxkit.results.records import Explanation, ReasonExplanation, Run

_ALTERNATIVES = 3


class Inspector:
    """What `explain` prints and `serve` shows. The arguments are those of `Questions`."""

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        *,
        recommender: object | None = None,
        llm: Mapping[str, Any] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        # A run opens without its model, but one that is given and is not the run's is refused at once.
        is_given = recommender is not None or bool(plugins)
        self.questions = Questions(
            run, recommender=recommender, llm=llm, plugins=plugins, load_model=is_given
        )
        self.run = self.questions.run
        self.data = self.questions.data
        self.users = self.questions.users
        self.user = self.questions.user
        self.search = self.questions.search
        self.influence = self.questions.influence
        self.why = self.questions.why
        self.why_not = self.questions.why_not

    def list_explanations(self, answer: UserAnswer, method: str | None = None) -> list[Explanation]:
        """One for each item of the list, by a method of the run and by default its first."""
        method = method or next(iter(self.questions.methods), None)
        if answer.recommendations is None or method is None:
            return []
        return [self.why(answer.user, item, method) for item in answer.recommendations.items]

    def alternatives(self, answer: UserAnswer) -> list[Explanation]:
        """What it would take for each of the next few items to overtake the first, if that can be asked."""
        listed = answer.recommendations
        if listed is None or listed.ranks.count(1) != 1 or not self.questions.answers_why_not:
            return []
        return [self.why_not(answer.user, item) for item in listed.items[1 : 1 + _ALTERNATIVES]]

    def what_if(self, user: str, without: Iterable[str]) -> WhatIfAnswer:
        """The list without some items, beside the ranks that it had."""
        user = self.data.user_ids[find_user(self.data, user)]
        gone = [self.data.item_ids[find_item(self.data, item)] for item in without]
        count = self.questions.list_length
        before = self.questions.recommend(user, count)
        after = self.questions.what_if(user, gone, count) if gone else before
        former = dict(zip(before.items, before.ranks, strict=True))
        ranks = [former.get(item) for item in after.items]
        return WhatIfAnswer(user, gone, after, ranks, after.evidence == "exact", after.evidence)

    def rank(self, user: str, item: str, without: Sequence[str] = ()) -> RankAnswer:
        """Any unseen item's rank without some items, beside the rank that it had."""
        index = find_item(self.data, item)
        item = self.data.item_ids[index]
        former = self._shown_rank(user, item, ())
        rank = self._shown_rank(user, item, without) if without else former
        return RankAnswer(item, self.data.title(index), rank, former)

    def _shown_rank(self, user: str, item: str, without: Sequence[str]) -> int:
        """Tied items of the list share the best of their ranks."""
        listed = self.what_if(user, without).recommendations
        if item in listed.items:
            return listed.ranks[listed.items.index(item)]
        return self.questions.rank(user, item, without)

    def rerank(self, user: str, method: str, reasons: Sequence[str]) -> ReasonExplanation:
        """A reasons method's ranking from just these reasons."""
        return self.questions.rerank(user, reasons, method)


class ReasonEditor:
    """Ranks a user's candidates again from edited reasons. It reads the run's folder, and changes nothing.

    Args:
        run: a finished run, or its folder.
        method: one that has reasons. Default: the first.
        llm: as for `Questions`.
        plugins: as for `cfxkit.run`, if the ranker came from one.
    """

    def __init__(
        self,
        run: Run | str | os.PathLike[str],
        method: str | None = None,
        *,
        llm: Mapping[str, Any] | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        self._questions = Questions(run, llm=llm, plugins=plugins, load_model=False)
        self.method = self._questions.reason_method(method)
        self._questions.ranker(self.method)

    def original(self, user: str) -> ReasonExplanation:
        return self._questions.ranking(user, self.method)

    def rank(
        self, user: str, *, drop: str | int | Sequence[str | int] = (), add: str | Sequence[str] = ()
    ) -> ReasonExplanation:
        """From the run's reasons, less `drop` (texts, or positions from 0), plus the texts in `add`."""
        reasons = self.original(user).reasons
        to_drop = [drop] if isinstance(drop, str | int) else drop
        to_add = [add] if isinstance(add, str) else add
        dropped = {_reason(reasons, wanted) for wanted in to_drop}
        kept = [text for text in reasons if text not in dropped]
        return self._questions.rerank(user, [*kept, *to_add], self.method)


def _reason(reasons: Sequence[str], wanted: str | int) -> str:
    if isinstance(wanted, int):
        if not 0 <= wanted < len(reasons):
            raise InputError(f"There is no reason {wanted}: the user's are numbered 0 to {len(reasons) - 1}.")
        return reasons[wanted]
    if wanted not in reasons:
        raise InputError(f"{wanted!r} is not one of the user's reasons. {suggest(wanted, reasons)}")
    return wanted
