"""The errors that cfxkit raises on purpose."""

import difflib
import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

_MOST_NAMES_LISTED = 20


class InputError(Exception):
    """A mistake in the user's pipeline, data or arguments. The message says how to fix it."""


class ColumnError(InputError):
    """It cannot be told which columns of a table play `roles`."""

    def __init__(self, cause: str, advice: str, table: str, roles: Sequence[str]) -> None:
        super().__init__(cause, advice, table, roles)
        self.cause = cause
        self.advice = advice
        self.table = table
        self.roles = roles

    def __str__(self) -> str:
        return f"{self.cause} {self.advice}"


class ComponentError(Exception):
    """A component failed, or returned something that its protocol forbids."""

    names_culprit = False
    stage: str | None = None

    def __str__(self) -> str:
        return f"In the stage {self.stage}: {super().__str__()}" if self.stage else super().__str__()


class ClusterError(Exception):
    """The workers were lost. What they finished is in the cache."""


@contextmanager
def needing_extra(feature: str) -> Iterator[None]:
    """Around the import of what only the extra `all` installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{feature} needs {error.name}. Run pip install '.[all]' in cfxkit's folder."
        ) from None


@contextmanager
def in_stage(name: str, method: str | None = None) -> Iterator[None]:
    """Says where a component failed."""
    try:
        yield
    except ComponentError as error:
        if not error.stage:
            error.stage = f"{name!r} of the method {method!r}" if method else repr(name)
        raise


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def suggest(name: str, valid: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest valid one, or else all of them."""
    spellings = {choice.casefold(): choice for choice in valid}
    if nearest := difflib.get_close_matches(name.casefold(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    if not spellings:
        return "There is nothing to choose from here."
    listed = ", ".join(map(repr, list(spellings.values())[:_MOST_NAMES_LISTED]))
    ending = ", ..." if len(spellings) > _MOST_NAMES_LISTED else "."
    return f"Choose from {listed}{ending}"
