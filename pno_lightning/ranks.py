"""Working with the other processes of a run. With one process, all of this does nothing."""

import os
import pickle
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed

Value = TypeVar("Value")

_depth = ContextVar("depth", default=0)  # of `failing_together` inside itself


class _PeerFailedError(Exception):
    """Carries a process out to where it hears of another's error."""


@dataclass(frozen=True)
class Ranks:
    """Every process must make the same calls, in the same order."""

    own: int = 0
    count: int = 1
    device: torch.device | None = None

    @classmethod
    def of(cls, trainer: Any) -> "Ranks":
        if trainer is None or trainer.world_size == 1 or not distributed.is_initialized():
            return ALONE
        return cls(trainer.global_rank, trainer.world_size, trainer.strategy.root_device)

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.count
        if self.count > 1:
            with torch.inference_mode(False):  # gloo writes into its buffers
                distributed.all_gather_object(values, value)
        return values

    def share(self, job: Callable[[slice], Value], total: int) -> list[Value]:
        """`job` on consecutive parts of `total` things, one part a process; all get all results."""
        part = slice(total * self.own // self.count, total * (self.own + 1) // self.count)
        with self.failing_together():
            results = [job(part)] if part.stop > part.start else []
        return [result for theirs in self.gather(results) for result in theirs]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error on any process is raised on all, none of which is then left waiting."""
        if self.count == 1:
            yield
            return
        outer = _depth.set(_depth.get() + 1)
        try:
            yield
        except Exception as error:
            if getattr(error, "known_to_all_ranks", False):
                raise
            self._raise_any(None if isinstance(error, _PeerFailedError) else error)
        else:
            self._raise_any(None)
        finally:
            _depth.reset(outer)

    def _raise_any(self, own: Exception | None) -> None:
        with torch.inference_mode(False):
            failures = torch.tensor([own is not None], dtype=torch.int32, device=self.device)
            distributed.all_reduce(failures)
        if not failures.item():
            return
        errors, depths = zip(*self.gather((own and _portable(own), _depth.get())), strict=True)
        if min(depths) == max(depths) > 1:  # on its way out, the error may yet name its sample
            raise own or _PeerFailedError()
        first = next(rank for rank, error in enumerate(errors) if error is not None)
        error: Any = own if first == self.own else errors[first]
        error.known_to_all_ranks = True
        raise error from error.__cause__

    def divide_cores(self) -> None:
        """Keep torch's threads, and so the oracle's, to this process's share of its cores."""
        if self.count == 1:
            return
        bound = hasattr(os, "sched_getaffinity")
        host = socket.gethostname()
        cores = os.sched_getaffinity(0) if bound else set(range(os.cpu_count() or 1))
        rivals = sum(name == host and bool(own & cores) for name, own in self.gather((host, cores)))
        torch.set_num_threads(min(torch.get_num_threads(), max(1, len(cores) // rivals)))


ALONE = Ranks()


def _portable(error: Exception) -> Exception:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:  # a user's exception may hold anything
        return RuntimeError(repr(error))
