"""Where downloaded data lives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from filelock import FileLock


def data_folder() -> Path:
    """`PNO_DATA`, or else the user's cache folder."""
    return Path(
        os.environ.get("PNO_DATA") or platformdirs.user_cache_dir("pno_lightning")
    ).expanduser()


@contextmanager
def downloading() -> Iterator[Path]:
    """The data folder, locked against other runs that would download the same files."""
    folder = data_folder()
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".download.lock"):
        yield folder
