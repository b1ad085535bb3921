"""Where downloaded data lives, and how it gets there."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from textwrap import shorten

import platformdirs
from filelock import FileLock

from pno_lightning.errors import DataError


def data_folder() -> Path:
    """`PNO_DATA`, or else the user's cache folder."""
    chosen = os.environ.get("PNO_DATA") or platformdirs.user_cache_dir("pno_lightning")
    return Path(chosen).expanduser()


def raw_folder(name: str) -> Path:
    return data_folder() / name / "raw"


def fetch(name: str, files: list[str], download: Callable[[Path], object], remedy: str) -> None:
    """Make sure that `name/raw` has these files, which `download` puts in `SCRATCH/name/raw`.

    A file gets its final name only once it is whole, and parallel runs download it once.
    """
    raw = raw_folder(name)

    def missing() -> list[str]:
        return [file for file in files if not (raw / file).exists()]

    if not missing():
        return
    try:
        raw.mkdir(parents=True, exist_ok=True)
        with (
            FileLock(raw.with_name(".lock")),
            tempfile.TemporaryDirectory(dir=raw.parent) as scratch,
        ):
            if missing():
                download(Path(scratch))
            for file in missing():
                Path(scratch, name, "raw", file).replace(raw / file)
    except Exception as error:  # each download library raises its own kinds
        raise DataError(
            f"{name} is not in {raw}, and couldn't be fetched ({shorten(repr(error), 200)}).\n"
            f"Set PNO_DATA to a folder that has {name}/raw, or put these there: {remedy}"
        ) from None


def damaged(name: str, error: Exception) -> DataError:
    return DataError(
        f"the {name} files in {raw_folder(name)} are damaged ({shorten(repr(error), 200)}). "
        "Delete that folder to download them again."
    )
