"""Spreading a batch over threads. Kernels and solvers release the GIL."""

import functools
import os
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import torch

from pno_lightning.errors import renumbering

WORTH_A_THREAD = 1e-3  # seconds of work


class Spreader:
    """Splits a job where earlier ones of its kind were slow enough. The split changes no answer."""

    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self._seconds_per_sample: dict[Hashable, float] = {}

    def run(self, kind: Hashable, job: Callable[[slice], np.ndarray], samples: int) -> np.ndarray:
        """`job` on consecutive parts of the batch, joined again."""
        expected = self._seconds_per_sample.get(kind, WORTH_A_THREAD / 100) * samples
        threads = self.threads or torch.get_num_threads()
        count = max(1, min(threads, samples, int(expected / WORTH_A_THREAD)))
        parts = [slice(samples * i // count, samples * (i + 1) // count) for i in range(count)]
        others = [_pool(os.getpid(), threads - 1).submit(_run_part, job, p) for p in parts[1:]]
        start = time.perf_counter()
        try:
            first = job(parts[0])
            self._seconds_per_sample[kind] = (time.perf_counter() - start) / parts[0].stop
        finally:
            if others:
                wait(others)
        return np.concatenate([first, *(other.result() for other in others)]) if others else first


def _run_part(job: Callable[[slice], np.ndarray], part: slice) -> np.ndarray:
    with renumbering(range(part.start, part.stop)):
        return job(part)


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of the threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="pno-oracle")
