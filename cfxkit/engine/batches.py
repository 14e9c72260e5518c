"""Asking about many users, a batch at a time. A user's queries always share a batch."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import attrs

from cfxkit.base.arrays import spans
from cfxkit.base.jobs import Placement, records_of
from cfxkit.components.context import Context
from cfxkit.engine.stages import none_failed
from cfxkit.models.trials import runs_of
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
    size = component.member("batch_users") if component.implements("batch_users") else None
    if component.whole_run:
        size = len(columns[0])
    # The LLM's answers and the embeddings are cached, and the calls limited, in this process.
    stays = component.whole_run or component.llm or component.embedders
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
    """Each entry of the first column has a `user`. A batch with a failure is not kept for resuming."""
    size = size or USERS_PER_BATCH
    runs = runs_of([entry.user for entry in columns[0]])
    cuts = [slice(runs[span.start].start, runs[span.stop - 1].stop) for span in spans(len(runs), size)]
    batches = [[column[cut] for column in columns] for cut in cuts]
    codec = attrs.evolve(records_of(list[answer]), worth_keeping=none_failed)
    with context.progress.task(f"  {title}", len(columns[0])) as advance:
        answers = context.jobs.run(
            partial(_apply, work),
            batches,
            lambda _, finished: advance(len(finished)),
            placement,
            (f"{title.encode().hex()[:40]}-{size}", codec),
        )
    return list(chain.from_iterable(answers))


def _apply(work: Callable[..., list[_Answer]], batch: Sequence[Any]) -> list[_Answer]:
    return work(*batch)
