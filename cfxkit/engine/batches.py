"""Asking a component about many users, a batch at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import attrs

from cfxkit.base.arrays import spans
from cfxkit.base.jobs import Placement, records_of
from cfxkit.components.context import Context
from cfxkit.pipeline.component import Component

_Answer = TypeVar("_Answer")

USERS_PER_BATCH = 256


def ask_in_batches(
    call: Callable[..., list[_Answer]],
    component: Component[Any],
    context: Context,
    answer: Any,
    *columns: Sequence[Any],
) -> list[_Answer]:
    """`call(component, context, *columns)`, batch by batch. Each answer has the type `answer`."""
    whole = component.whole_run
    size = len(columns[0]) if whole else getattr(component.instance, "batch_users", USERS_PER_BATCH)
    # The LLM's answers and the embeddings are cached, and the calls limited, in this process.
    stays = whole or component.llm or component.embedders
    work = partial(call, component, context)
    return in_batches(component.name, work, context, answer, columns, size, "here" if stays else "anywhere")


def in_batches(
    title: str,
    work: Callable[..., list[_Answer]],
    context: Context,
    answer: Any,
    columns: Sequence[Sequence[Any]],
    size: int | None = None,
    placement: Placement = "anywhere",
) -> list[_Answer]:
    """A user's failure may be passing, so a batch that has one is not kept."""
    size = USERS_PER_BATCH if size is None else size
    batches = [[column[span] for column in columns] for span in spans(len(columns[0]), size)]
    codec = attrs.evolve(records_of(list[answer]), worth_keeping=_none_failed)
    with context.progress.task(f"  {title}", len(columns[0])) as advance:
        answers = context.jobs.run(
            partial(_apply, work),
            batches,
            lambda _, own: advance(len(own)),
            placement,
            (f"users{size}", codec),
        )
    return list(chain.from_iterable(answers))


def _apply(work: Callable[..., list[_Answer]], batch: Sequence[Any]) -> list[_Answer]:
    return work(*batch)


def _none_failed(answers: Sequence[Any]) -> bool:
    return not any(getattr(answer, "error", None) for answer in answers)
