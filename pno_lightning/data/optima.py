"""Solving a split's true optima: showing progress, and only once where that is slow.

A file of kept optima is named by a digest of all that they depend on, so none can go stale.
"""

import contextlib
import functools
import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from torch import Tensor

from pno_lightning.errors import InputError
from pno_lightning.files import replacing
from pno_lightning.oracles import Oracle
from pno_lightning.problems.base import defines
from pno_lightning.progress import progress
from pno_lightning.spec import UNSAVED, describe

SLOW = 3.0  # seconds
FIRST_PIECE = 64  # samples
MOST_BYTES = 2**30  # in the folder, beyond which the oldest files go


def optima_folder() -> Path | None:
    """`PNO_OPTIMA`, or else a folder in the user's cache. None where it is set to `off`."""
    chosen = os.environ.get("PNO_OPTIMA")
    if chosen == "off":
        return None
    return Path(chosen or platformdirs.user_cache_path("pno_lightning") / "optima").expanduser()


def solved_in_pieces(
    solve: Callable[[Tensor], Tensor], index: Tensor, most: int, title: str | None
) -> Tensor:
    """`solve` on pieces of `index`, which grow to `most` while they are quick.

    With a `title`, progress is shown once this has taken long.
    """
    solved, size, done = [], min(FIRST_PIECE, most), 0
    with progress(title, len(index), "sample", delay=SLOW) as advance:
        while done < len(index):
            start, piece = time.perf_counter(), solve(index[done : done + size])
            solved.append(piece.bool() if ((piece == 0) | (piece == 1)).all() else piece)
            done += len(piece)
            advance(len(piece))
            size = min(8 * size, most) if time.perf_counter() - start < SLOW / 10 else size
    return torch.cat(solved)


def kept_if_slow(
    solve: Callable[[], Tensor],
    oracle: Oracle,
    samples: int,
    parameters: Callable[[], Iterable[dict[str, Tensor]]],
) -> Tensor:
    """What `solve` gives, from the disk if an earlier run kept it there.

    Args:
        solve: Finds the optima.
        oracle: The one that it uses.
        samples: How many there are.
        parameters: Gives their true and known parameters, in parts.
    """
    folder, problem = optima_folder(), oracle.problem
    # A user's own code may change from one run to the next, and no digest would show it.
    is_ours = all(type(each).__module__.startswith("pno_lightning.") for each in (problem, oracle))
    if folder is None or not is_ours or not defines(problem, "formulation"):
        return solve()
    kind = f"{type(problem).__name__}-{problem.size}-{samples}"

    def path() -> Path:
        digest = hashlib.sha256()
        for part in _contents(oracle, parameters()):
            digest.update(part)
        return folder / f"{kind}-{digest.hexdigest()}.npz"

    with contextlib.suppress(Exception):  # a damaged archive raises errors of many kinds
        if any(folder.glob(f"{kind}-*")):  # quick problems are spared the digest
            with path().open("rb") as file:
                return torch.from_numpy(np.load(file)["optima"])
    start, optima = time.perf_counter(), solve()
    if time.perf_counter() - start >= SLOW and UNSAVED not in json.dumps(describe(problem)):
        with contextlib.suppress(InputError, OSError):  # a full disk must not stop the run
            with replacing(path()) as target:
                np.savez_compressed(target, optima=optima.numpy())
            _drop_oldest(folder)
    return optima


def _contents(oracle: Oracle, parts: Iterable[dict[str, Tensor]]) -> Iterator[bytes]:
    versions = [_version(name) for name in ("pno-lightning", "gurobipy", "highspy")]
    yield json.dumps([describe(oracle.problem), oracle.backend, versions]).encode()
    for part in parts:
        arrays: dict[str, Any] = {name: value.numpy(force=True) for name, value in part.items()}
        # The model as it is now, in case the problem was changed after it was made.
        first = oracle.reader.read({name: value[:1] for name, value in part.items()})
        system = first.gains, *first.constraints.formulation.systems
        for name, array in [*arrays.items(), *enumerate(system)]:
            yield f"{name}{array.dtype}{array.shape}".encode() + array.tobytes()


@functools.cache
def _version(package: str) -> str | None:
    with contextlib.suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def _drop_oldest(folder: Path) -> None:
    ours = folder.glob(f"*-{'[0-9a-f]' * 64}.npz*")  # with what a killed run left half written
    total = 0
    for path in sorted(ours, key=lambda path: -path.stat().st_mtime):
        total += path.stat().st_size
        if total > MOST_BYTES:
            path.unlink()
