"""Running a function as both ranks of a process group on this machine, for `check_method`."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, wait
from pathlib import Path
from typing import Any, TypeVar

from torch import distributed

Result = TypeVar("Result")

IDLE_SECONDS = 60  # after which a worker exits
LOOPBACK = {"linux": "lo", "darwin": "lo0"}


@functools.cache
def _workers() -> list[Any]:
    """They stay for the next call, since importing torch takes longer than most checks.

    Loky sends classes that were defined in a notebook, and needs no `__main__` guard.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    local = {"GLOO_SOCKET_IFNAME": LOOPBACK[sys.platform]} if sys.platform in LOOPBACK else {}
    return [
        ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=local | {"LOCAL_RANK": str(rank)})
        for rank in (0, 1)
    ]


def on_two_processes(job: Callable[[], Result], timeout: float) -> list[Result]:
    """What `job` returns on each rank. A Trainer in it finds the group ready."""
    with tempfile.TemporaryDirectory() as folder:
        place = (Path(folder) / "group").as_uri()
        futures = [worker.submit(_as_rank, job, place, Path.cwd()) for worker in _workers()]
        try:
            done, waiting = wait(futures, timeout, FIRST_EXCEPTION)
            for future in done:
                future.result()
            if waiting:
                raise TimeoutError(
                    f"the two processes did not finish in {timeout:g} seconds. One may be waiting "
                    "in a collective call that the other never makes."
                )
        except BaseException:  # the other would wait for ever
            for worker in _workers():
                worker.shutdown(kill_workers=True)
            _workers.cache_clear()
            raise
        return [future.result() for future in futures]


def _as_rank(job: Callable[[], Result], place: str, folder: Path) -> Result:
    os.chdir(folder)
    distributed.init_process_group("gloo", place, rank=int(os.environ["LOCAL_RANK"]), world_size=2)
    result = job()
    distributed.barrier()
    distributed.destroy_process_group()
    return result
