"""A run's folder: finding it after a SLURM requeue, and the files that must not be replaced."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from pno_lightning.errors import InputError


def folder_of(checkpoint: str | Path) -> Path:
    folder = Path(checkpoint).parent
    return folder.parent if folder.name == "checkpoints" else folder


def job_marker(args: list[str]) -> str | None:
    """The name of the file that marks an unfinished run as this SLURM job's, for this command."""
    if job := os.environ.get("SLURM_JOB_ID"):
        return f".slurm-{job}-{hashlib.sha256(repr(args).encode()).hexdigest()[:12]}"
    return None


def requeued_checkpoint(root: Path, marker: str | None) -> Path | None:
    """Where this command had got to before SLURM started its job again."""
    restarted = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    for folder in sorted(path.parent for path in root.glob(f"*/{marker}")) if marker else ():
        # Lightning writes these on the signal, in the middle of a step. An epoch's end is exact.
        on_signal = sorted(folder.glob("hpc_ckpt_*.ckpt"), key=os.path.getmtime, reverse=True)
        found = [*folder.glob("checkpoints/last.ckpt"), *on_signal]
        if found and (restarted or on_signal):
            return found[0]
    return None


def refuse_replacing(output: Path, protected: Iterable[str | Path]) -> None:
    for path in map(Path, protected) if output.exists() else ():
        if path.exists() and output.samefile(path):
            raise InputError(
                f"--output {output} is a file that this run was trained on, reads or keeps: "
                "the input itself would be replaced. Choose another file."
            )
