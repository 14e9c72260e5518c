"""Changing a user's reasons after a run, to see the ranking that follows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from cfxkit.base.errors import InputError, suggest
from cfxkit.components.context import Context
from cfxkit.components.pool import ReasonPool
from cfxkit.components.records import ReasonOutcome, Slate
from cfxkit.engine import guards
from cfxkit.pipeline.registry import Registry
from cfxkit.pipeline.restoring import make_component
from cfxkit.results.folder import as_run, open_data
from cfxkit.results.records import ReasonExplanation, Run

_ACCESS = ("api_base", "api_key_env")


class ReasonEditor:
    """Ranks a user's candidates again from edited reasons. It reads the run's folder, and changes nothing.

    Args:
        run: a finished run, or its folder.
        method: one that has reasons. Default: the first.
        llm: keys of `[llm]` that replace the run's. Where the run named an address or a key's variable,
            they must be given again, so that a folder from someone else cannot send your key anywhere.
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
        run = as_run(run)
        pools = run.manifest["reasons"]
        config = run.manifest["config"]
        self.method: str = method or next(iter(pools), "")
        if self.method not in pools:
            raise InputError(
                f"The run has no method {self.method!r} with reasons. {suggest(self.method, pools)}"
            )
        self._rows = {
            row.user: row
            for row in run.explanations
            if row.method == self.method and isinstance(row, ReasonExplanation)
        }
        ranker, llm_table = _ranker_tables(config["methods"][self.method]["ranker"], config["llm"], llm)
        registry = Registry.with_plugins(plugins)
        self._ranker = make_component(
            "ranker", ranker, llm_table, registry=registry, where="The run's settings"
        )
        pool = ReasonPool.load(run.folder / Path(pools[self.method]["file"]).name)
        context = Context(open_data(run), config["seed"], reasons=pool)
        self._context = self._ranker.bind(context)

    def original(self, user: str) -> ReasonExplanation:
        if user not in self._rows:
            raise InputError(
                f"{self.method} ranked nothing for the user {user!r}. {suggest(str(user), self._rows)}"
            )
        return self._rows[user]

    def rank(
        self, user: str, *, drop: str | int | Sequence[str | int] = (), add: str | Sequence[str] = ()
    ) -> ReasonExplanation:
        """From the run's reasons, less `drop` (texts, or positions from 0), plus the texts in `add`."""
        row = self.original(user)
        data = self._context.data
        reasons = _edited(row.reasons, drop, add)
        if not reasons and getattr(self._ranker.instance, "needs_reasons", True):
            raise InputError(
                f"The ranker {self._ranker.name!r} needs at least one reason. Keep one, or add one."
            )
        index = data.user_index[user]
        candidates = np.array([data.item_index[item] for item in row.candidates])
        slate = Slate(index, data.train.of(index), candidates, np.zeros(len(candidates)))
        (ranking,) = guards.rank(self._ranker, self._context, [slate], [reasons])
        edited = ReasonExplanation.of(
            ReasonOutcome(slate, (), reasons, ranking), self.method, row.cohort, data
        )
        return attrs.evolve(edited, positives=row.positives, recommender_ranking=row.recommender_ranking)


def _ranker_tables(
    ranker: Mapping[str, Any], run_llm: Mapping[str, Any], given_llm: Mapping[str, Any] | None
) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
    """The ranker's table and `[llm]`, in which an address or a key's variable comes only from the caller."""
    asks_an_llm = "api_base" in ranker
    if not asks_an_llm:
        return ranker, {}
    if given_llm is None and any(table[name] for table in (ranker, run_llm) for name in _ACCESS):
        raise InputError(
            'The run named its LLM\'s address or key. Give them again, as llm={"api_base": ...}.'
        )
    unset = dict.fromkeys(_ACCESS)
    model = ranker["model"] or run_llm["model"]
    return {**ranker, **unset, "model": None}, {**run_llm, **unset, "model": model, **(given_llm or {})}


def _edited(
    reasons: Sequence[str], drop: str | int | Sequence[str | int], add: str | Sequence[str]
) -> tuple[str, ...]:
    to_drop = [drop] if isinstance(drop, str | int) else drop
    to_add = [add] if isinstance(add, str) else add
    dropped = {_reason(reasons, wanted) for wanted in to_drop}
    kept = [text for text in reasons if text not in dropped]
    added = [" ".join(text.split()) for text in to_add if text.strip()]
    return tuple(dict.fromkeys([*kept, *added]))


def _reason(reasons: Sequence[str], wanted: str | int) -> str:
    if isinstance(wanted, int):
        if not 0 <= wanted < len(reasons):
            raise InputError(f"There is no reason {wanted}: the user's are numbered 0 to {len(reasons) - 1}.")
        return reasons[wanted]
    if wanted not in reasons:
        raise InputError(f"{wanted!r} is not one of the user's reasons. {suggest(wanted, reasons)}")
    return wanted
