"""Spreading a batch over threads. Kernels and solvers release the GIL."""

import functools
import itertools
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np
import torch

from pno_lightning.errors import renumbering
from pno_lightning.oracles.backends import interrupts

WORTH_A_THREAD = 3e-4  # seconds of work
SURELY_WORTH_IT = 6e-4  # seconds a sample
WORTH_A_PART = 5e-3  # seconds of work, beside which a job's set-up is small

_idle = ContextVar("idle", default=0)  # the other threads that the running job may use
_shared = ContextVar("shared", default=False)  # whether it has used them


def share(task: Callable[[], None], helpers: int) -> None:
    """Run `task` here, and on up to that many idle threads.

    Each run must claim work until none is left, so that this thread never waits for one to wake.
    """
    idle = _idle.get()
    if min(helpers, idle) < 1:
        return task()
    pool, token = _pool(os.getpid(), idle), _idle.set(0)
    _shared.set(True)
    others = [pool.submit(task) for _ in range(min(helpers, idle))]
    try:
        task()
        for other in others:
            if not other.cancel():
                other.result()
    except BaseException:  # such as Ctrl-C, which only this thread hears
        if running := [other for other in others if not (other.cancel() or other.done())]:
            interrupts.stop(running)
        raise
    finally:
        _idle.reset(token)


class Spreader:
    """Splits a job where that made earlier ones of its kind faster. The split changes no answer.

    It doesn't always: on tiny problems, a solver's threads mostly wait for each other's GIL. A job
    that isn't split may still `share` its kernels' work.
    """

    def __init__(self, threads: int | None) -> None:
        self.threads = threads
        self._records: dict[Hashable, _Record] = defaultdict(_Record)

    def run(self, kind: Hashable, job: Callable[[slice], np.ndarray], samples: int) -> np.ndarray:
        """`job` on consecutive parts of the batch, joined again."""
        record, threads = self._records[kind], self.threads or torch.get_num_threads()
        count, token = record.threads(samples, threads), _idle.set(threads - 1)
        start = time.perf_counter()
        try:
            if count == 1:
                _shared.set(False)
                result = job(slice(0, samples))
                record.shares |= _shared.get()
            else:
                result = _run_in_parts(job, _parts(samples, count, record.alone), count)
        finally:
            _idle.reset(token)
        record.note(samples, count, time.perf_counter() - start)
        return result


@dataclass
class _Record:
    """Seconds a sample in the latest jobs of one kind."""

    alone: float = WORTH_A_THREAD / 100
    split: float = 0.0
    large_jobs: int = 0
    shares: bool = False  # whether its kernels use the threads by themselves

    def threads(self, samples: int, most: int) -> int:
        count = min(most, samples, int(self.alone * samples / WORTH_A_THREAD))
        if count < 2:
            return 1
        self.large_jobs += 1
        if self.alone > SURELY_WORTH_IT:
            return count
        if self.shares:
            return 1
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


def _parts(samples: int, threads: int, seconds_a_sample: float) -> list[slice]:
    """Large parts first and small ones last, so that one hard sample leaves no thread idle."""
    least = math.ceil(WORTH_A_PART / seconds_a_sample)
    if least * threads * 2 > samples:
        ends = [samples * i // threads for i in range(threads + 1)]
    else:
        ends = [0]
        while (left := samples - ends[-1]) > 0:
            ends.append(ends[-1] + min(max(left // (2 * threads), least), left))
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _run_in_parts(job: Callable[[slice], np.ndarray], parts: list[slice], count: int) -> np.ndarray:
    results: dict[int, np.ndarray] = {}
    errors: dict[int, Exception] = {}
    unclaimed = itertools.count()

    def task() -> None:
        while not errors and (place := next(unclaimed)) < len(parts):
            interrupts.check()
            try:
                with renumbering(range(parts[place].start, parts[place].stop)):
                    results[place] = job(parts[place])
            except Exception as error:
                errors[place] = error

    share(task, count - 1)
    if errors:  # every earlier part has run, so this is the first faulty sample's
        raise errors[min(errors)]
    return np.concatenate([results[place] for place in range(len(parts))])


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool a process, since a forked child inherits none of the threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="pno-oracle")
