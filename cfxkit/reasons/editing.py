"""Changing a user's reasons after a run, to see the ranking that follows."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from cfxkit import boundary
from cfxkit.config.restoring import make_component
from cfxkit.context import Context
from cfxkit.errors import InputError, suggest
from cfxkit.reasons.pool import ReasonPool
from cfxkit.reasons.records import ReasonOutcome, Slate
from cfxkit.registry import Registry
from cfxkit.results import ReasonExplanation, Run
from cfxkit.run_folder import as_run, open_data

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
        pools, config = run.manifest.get("reasons", {}), run.manifest["config"]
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
        saved, unset = config["methods"][self.method]["ranker"], dict.fromkeys(_ACCESS)
        shared, own = config["llm"] | unset, saved | unset
        if "api_base" in saved:  # the ranker asks an LLM
            if llm is None and any(table[name] for table in (saved, config["llm"]) for name in _ACCESS):
                raise InputError(
                    'The run named its LLM\'s address or key. Give them again, as llm={"api_base": ...}.'
                )
            shared, own = (
                shared | {"model": saved["model"] or shared["model"]} | dict(llm or {}),
                own | {"model": None},
            )
        llm_table, registry = shared if "api_base" in saved else {}, Registry.with_plugins(plugins)
        self._ranker = make_component("ranker", own, llm_table, registry=registry, where="The run's settings")
        pool = ReasonPool.load(run.folder / Path(pools[self.method]["file"]).name)
        context = Context(open_data(run), config["seed"], reasons=pool)
        self._context = context.for_component(self._ranker)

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
        row, data = self.original(user), self._context.data
        dropped = {
            _reason(row.reasons, wanted) for wanted in ([drop] if isinstance(drop, str | int) else drop)
        }
        added = [" ".join(text.split()) for text in ([add] if isinstance(add, str) else add)]
        reasons = tuple(
            dict.fromkeys(filter(None, [*(text for text in row.reasons if text not in dropped), *added]))
        )
        if not reasons and getattr(self._ranker.instance, "needs_reasons", True):
            raise InputError(
                f"The ranker {self._ranker.name!r} needs at least one reason. Keep one, or add one."
            )
        index, candidates = (
            data.user_index[user],
            np.array([data.item_index[item] for item in row.candidates]),
        )
        slate = Slate(index, data.train.of(index), candidates, np.zeros(len(candidates)))
        (ranking,) = boundary.rank(self._ranker, self._context, [slate], [reasons])
        edited = ReasonExplanation.of(
            ReasonOutcome(slate, (), reasons, ranking), self.method, row.cohort, data
        )
        return attrs.evolve(edited, positives=row.positives, recommender_ranking=row.recommender_ranking)


def _reason(reasons: Sequence[str], wanted: str | int) -> str:
    if isinstance(wanted, int):
        if not 0 <= wanted < len(reasons):
            raise InputError(f"There is no reason {wanted}: the user's are numbered 0 to {len(reasons) - 1}.")
        return reasons[wanted]
    if wanted not in reasons:
        raise InputError(f"{wanted!r} is not one of the user's reasons. {suggest(wanted, reasons)}")
    return wanted
