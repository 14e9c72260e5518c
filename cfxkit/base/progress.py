"""Progress bars on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], None]


class Progress:
    """Shows a bar for each task under way, and a line for each finished stage."""

    def __init__(self, visible: bool) -> None:
        from rich import progress
        from rich.console import Console

        self._console = Console(stderr=True, quiet=not visible, markup=False, highlight=False, emoji=False)
        self._bars = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            disable=not (visible and self._console.is_terminal),
        )

    def __reduce__(self) -> tuple[type["Progress"], tuple[bool]]:
        return Progress, (False,)  # a worker has no terminal

    @contextmanager
    def task(self, description: str, total: int | None = None) -> Iterator[Advance]:
        """A bar of `total` steps, and the function that moves it on."""
        outermost = not self._bars.tasks and not self._bars.disable
        task = self._bars.add_task(description, total=total)
        if outermost:
            self._bars.start()
        try:
            yield lambda steps: self._bars.advance(task, steps)
        finally:
            self._bars.remove_task(task)
            if outermost:
                self._bars.stop()

    def say(self, line: str) -> None:
        self._console.print(line, style="dim", soft_wrap=True)
