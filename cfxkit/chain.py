"""A method's stages in turn, each cached under a key that covers all before it."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

import attrs
from attrs import define, frozen

from cfxkit.config.component import Component, plain
from cfxkit.context import Context
from cfxkit.fingerprints import fingerprint
from cfxkit.records import Outcome
from cfxkit.stages import Stages


class _MayFail(Protocol):
    @property
    def error(self) -> str | None: ...


_Record = TypeVar("_Record", bound=_MayFail)


@frozen
class Explained:
    outcomes: dict[int, Outcome]
    key: str
    """A fingerprint of all that the outcomes depend on."""


@define
class StageChain:
    method: str
    key: str
    context: Context
    stages: Stages
    earlier: Mapping[str, Explained]

    def run(
        self,
        title: str,
        component: Component[Any],
        work: Callable[[Component[Any], Context], dict[int, _Record]],
        record: type[_Record],
    ) -> dict[int, _Record]:
        """Records by user. A user's failure may be passing, so results that hold one are not cached."""
        named = {other: self.earlier[other] for other in component.method_references.values()}
        retraining = plain(self.context.retraining) if "retrain" in component.needs else None
        self.key = fingerprint(
            self.key, component.fingerprint(), retraining, [other.key for other in named.values()]
        )
        context = attrs.evolve(
            self.context.for_component(component),
            outcomes={other: explained.outcomes for other, explained in named.items()},
        )
        records = self.stages.value(
            title,
            self.key,
            lambda: work(component, context),
            dict[int, record],  # type: ignore[valid-type]
            method=self.method,
            worth_keeping=lambda result: not _failures(result),
        )
        self.key = fingerprint(self.key, _failures(records))
        return records


def _failures(records: Mapping[int, _MayFail]) -> dict[int, str]:
    return {user: record.error for user, record in records.items() if record.error}
