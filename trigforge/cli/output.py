"""What a command shows while it works, and when it is refused."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich.console import Console
from rich.markup import escape

from trigforge.golden.errors import FailedError, RefusedError

if TYPE_CHECKING:
    from rich.progress import Progress

    from trigforge.designs import Design

FAILED, REFUSED = 1, 2
#: Where there is no terminal to draw bars on, as in a batch job's log, they are written out this often.
LOG_SECONDS = 10.0

console = Console(highlight=False)
errors = Console(highlight=False, stderr=True, soft_wrap=True)


class _Notices(logging.Handler):
    """Prints through the console that draws the progress bars, so that the two do not overwrite each other."""

    def emit(self, record: logging.LogRecord) -> None:
        errors.print(escape(record.getMessage()))


@contextmanager
def refusals() -> Iterator[None]:
    logging.getLogger("trigforge").handlers = [_Notices()]
    try:
        yield
    except (RefusedError, OSError) as error:
        errors.print(f"[bold red]Error:[/] {escape(str(error))}")
        raise typer.Exit(REFUSED) from None
    except FailedError as error:
        errors.print(f"[bold red]FAIL:[/] {escape(str(error))}")
        raise typer.Exit(FAILED) from None


@contextmanager
def progress_bars() -> Iterator[Progress]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    bars, over = Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal), threading.Event()

    def log() -> None:
        while bars.disable and not over.wait(LOG_SECONDS):
            for task in (task for task in bars.tasks if not task.finished):
                share = f", {task.percentage:.0f}%" * bool(task.completed)
                errors.print(f"{task.description}{share} ({task.elapsed:.0f} s)", markup=False)

    threading.Thread(target=log, daemon=True).start()
    try:
        with bars:
            yield bars
    finally:
        over.set()


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """For work that cannot tell how far it has come."""
    with progress_bars() as bars:
        bars.add_task(description, total=None)
        yield


def with_progress[Outcome](
    designs: Sequence[Design],
    work: Callable[[Design, Callable[[str, float], None]], Outcome],
    jobs: int | None = None,
) -> list[Outcome]:
    """Do `work` on `jobs` designs at a time, with a bar for each. An error or Ctrl-C stops them all."""
    from trigforge.testbenches.programs import in_threads

    raised: list[Exception] = []

    def one(design: Design) -> Outcome:
        task = bars.add_task(design.name, total=1)

        def report(phase: str, share: float) -> None:
            if raised:
                raise CancelledError
            bars.update(task, description=f"{design.name}: {phase}", completed=min(share, 0.999))

        try:
            outcome = work(design, report)
        except Exception as error:
            raised.append(error)
            raise raised[0] from raised[0].__cause__
        bars.update(task, description=f"{design.name}: done", completed=1)
        return outcome

    with progress_bars() as bars:
        return in_threads(one, designs, jobs)
