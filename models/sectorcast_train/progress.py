"""The progress bar for long-running work, printed to stderr."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import track

console = Console(stderr=True, markup=False)


def track_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    yield from track(items, description, total=total, console=console)
