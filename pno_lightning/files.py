"""Writing results so that none is lost."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pno_lightning.errors import InputError


@contextmanager
def writing(what: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"can't write {what}: {error.strerror}. Choose another place.") from None


def new_folder(root: Path, stem: str) -> Path:
    """`root/stem-N` with the next number. Making it is atomic, so two runs never share one."""
    with writing(root):
        root.mkdir(parents=True, exist_ok=True)
        suffixes = [path.name.removeprefix(f"{stem}-") for path in root.glob(f"{stem}-*")]
        number = max(map(int, filter(str.isdecimal, suffixes)), default=0)
        while True:
            number += 1
            try:
                (root / f"{stem}-{number}").mkdir()
            except FileExistsError:
                continue
            return root / f"{stem}-{number}"


def write_result(path: Path, text: str) -> None:
    """Write atomically. A different, earlier `name.ext` is kept as `name.1.ext`, and so on."""
    content = text.encode()
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.read_bytes() if path.exists() else content
        if earlier != content:
            names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
            next(name for name in names if not name.exists()).write_bytes(earlier)
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        partial.write_bytes(content)
        partial.replace(path)
