"""Passing Ctrl-C, which only the main thread hears, on to solvers that run on other threads."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from typing import Any

requested = threading.Event()
running: dict[int, Callable[[], None]] = {}  # by thread, how to end the solve that it is in


def stop(jobs: Collection[Future[Any]]) -> None:
    """End the solves on other threads, and return once those jobs have given up."""
    requested.set()
    try:
        while wait(jobs, timeout=0.02).not_done:  # again and again: one may be about to start
            for terminate in list(running.values()):
                terminate()
    finally:
        requested.clear()


def check() -> None:
    if requested.is_set():
        raise KeyboardInterrupt
