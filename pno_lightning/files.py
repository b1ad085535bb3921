"""Writing results so that none is lost."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from pno_lightning.errors import InputError

NUMBER = r"\s*[-+][\d.,]+([eE][-+]?\d+)?%?\s*"


@contextmanager
def writing(what: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"can't write {what}: {error.strerror}. Make room, or choose another place."
        ) from None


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


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the name `path` only once it is whole on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_result(path: Path, result: str | bytes) -> None:
    """Write atomically. A different, earlier `name.ext` is kept as `name.1.ext`, and so on."""
    content = result.encode() if isinstance(result, str) else result
    with replacing(path) as file:
        file.write(content)
        earlier = path.read_bytes() if path.exists() else content
        if earlier != content:
            names = (path.with_suffix(f".{number}{path.suffix}") for number in itertools.count(1))
            with replacing(next(name for name in names if not name.exists())) as copy:
                copy.write(earlier)


def as_csv(frame: Any, separator: str = ",", decimal: str = ".", digits: int | None = None) -> str:
    """A DataFrame as text, with no cell that a spreadsheet would run as a formula."""
    import pandas as pd

    columns = [_inert(cells) if cells.dtype.kind in "OU" else cells for _, cells in frame.items()]
    return pd.concat(columns, axis=1, ignore_index=True).to_csv(
        index=False,
        header=_inert(frame.columns.to_series()).tolist(),
        sep=separator,
        decimal=decimal,
        float_format=digits and f"%.{digits}g",
        lineterminator="\n",
    )


def _inert(cells: Any) -> Any:
    text = cells.astype("string[pyarrow]")
    risky = text.str.contains(r"^\s*[=+@-]") & ~text.str.fullmatch(NUMBER)
    return text.mask(risky.fillna(False), "'" + text)
