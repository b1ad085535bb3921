"""Progress through long work: a bar on a terminal, and whole lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LINE_INTERVAL = 30.0  # seconds


@contextmanager
def progress(
    title: str | None, total: int, unit: str, done: int = 0, delay: float = 0.0
) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with the number of units that were just finished.

    Args:
        title: What is being done. Without one, nothing is shown.
        done: The units that were finished before.
        delay: The seconds for which to stay silent, so that quick work shows nothing.
    """
    if title and sys.stderr.isatty():
        from tqdm import tqdm

        look = {"unit": unit, "delay": delay, "leave": False, "smoothing": 0}
        with tqdm(desc=title, total=total, initial=done, **look) as bar:
            yield bar.update
        return
    due, has_spoken = time.monotonic() + delay, False

    def advance(count: int) -> None:
        nonlocal done, due, has_spoken
        done += count
        if title and (time.monotonic() >= due or (has_spoken and done == total)):
            print(f"{title}: {done:,} of {total:,} {unit}s.", file=sys.stderr, flush=True)
            due, has_spoken = time.monotonic() + LINE_INTERVAL, True

    yield advance
