"""Spreading a batch over threads. Kernels and solvers release the GIL."""

import functools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np
import torch

from pno_lightning.errors import renumbering
from pno_lightning.oracles.backends import interrupts

WORTH_A_THREAD = 3e-4  # seconds of work
SURELY_WORTH_IT = 6e-4  # seconds a sample


class Spreader:
    """Splits a job where that made earlier ones of its kind faster. The split changes no answer.

    It doesn't always: on tiny problems, a solver's threads mostly wait for each other's GIL.
    """

    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self._records: dict[Hashable, _Record] = defaultdict(_Record)

    def run(self, kind: Hashable, job: Callable[[slice], np.ndarray], samples: int) -> np.ndarray:
        """`job` on consecutive parts of the batch, joined again."""
        record, threads = self._records[kind], self.threads or torch.get_num_threads()
        count = record.parts(samples, threads)
        start = time.perf_counter()
        if count == 1:
            result = job(slice(0, samples))
        else:
            result = _run_in_parts(job, samples, count, threads)
        record.note(samples, count, time.perf_counter() - start)
        return result


@dataclass
class _Record:
    """Seconds a sample in the latest jobs of one kind."""

    alone: float = WORTH_A_THREAD / 100
    split: float = 0.0
    large_jobs: int = 0

    def parts(self, samples: int, threads: int) -> int:
        count = min(threads, samples, int(self.alone * samples / WORTH_A_THREAD))
        if count < 2:
            return 1
        self.large_jobs += 1
        if self.alone > SURELY_WORTH_IT:
            return count
        # The slower way is tried again at jobs 2, 4, 8 and so on: a first one builds models.
        retrying = self.large_jobs > 1 and self.large_jobs.bit_count() == 1
        return count if (self.split < self.alone) != retrying else 1

    def note(self, samples: int, count: int, seconds: float) -> None:
        if count > 1:
            self.split = seconds / samples
            if self.split > SURELY_WORTH_IT or self.alone > SURELY_WORTH_IT:
                self.alone = self.split * count
        elif samples:
            self.alone = seconds / samples


def _run_in_parts(
    job: Callable[[slice], np.ndarray], samples: int, count: int, threads: int
) -> np.ndarray:
    parts = [slice(samples * i // count, samples * (i + 1) // count) for i in range(count)]
    others = [_pool(os.getpid(), threads - 1).submit(_run_part, job, part) for part in parts[1:]]
    try:
        try:
            return np.concatenate([job(parts[0]), *(other.result() for other in others)])
        except Exception:
            wait(others)
            raise
    except BaseException:  # such as Ctrl-C, which only this thread hears
        if not all(other.done() for other in others):
            interrupts.stop(others)
        raise


def _run_part(job: Callable[[slice], np.ndarray], part: slice) -> np.ndarray:
    with renumbering(range(part.start, part.stop)):
        return job(part)


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of the threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="pno-oracle")
