"""Images of handwritten digits."""

import shutil
import tempfile
from pathlib import Path
from textwrap import shorten
from typing import Literal

import torch
from torch import Tensor

from pno_lightning.data.folder import data_folder, downloading
from pno_lightning.errors import DataError

Source = Literal["mnist", "digits"]

MNIST_FILES = [
    f"{part}-{content}-ubyte"
    for part in ("train", "t10k")
    for content in ("images-idx3", "labels-idx1")
]


def load_digits(source: Source) -> tuple[Tensor, Tensor]:
    """All images, `[N, height, width]` from 0 to 255, and their digits."""
    if source == "digits":
        from sklearn import datasets

        bundled = datasets.load_digits()
        return torch.tensor(bundled.images * (255 / 16)).float(), torch.tensor(bundled.target)
    from torchvision.datasets import MNIST

    download_mnist()
    try:
        parts = [MNIST(data_folder(), train=train) for train in (True, False)]
    except (AssertionError, KeyError, RuntimeError, TypeError, ValueError, OSError) as error:
        raise DataError(
            f"the MNIST files in {_raw(data_folder())} are damaged ({error!r}). "
            "Delete that folder to download them again."
        ) from None
    return torch.cat([part.data for part in parts]), torch.cat([part.targets for part in parts])


def download_mnist() -> None:
    """Fetch or unpack what is missing. A file gets its final name only once it is whole."""
    raw = _raw(data_folder())
    if all((raw / name).exists() for name in MNIST_FILES):
        return
    from torchvision.datasets import MNIST
    from torchvision.datasets.utils import extract_archive

    try:
        with downloading() as folder, tempfile.TemporaryDirectory(dir=folder) as scratch:
            staged = _raw(Path(scratch))
            for name in MNIST_FILES:
                if (raw / name).exists():
                    continue
                staged.mkdir(parents=True, exist_ok=True)
                if (raw / f"{name}.gz").exists():
                    extract_archive(raw / f"{name}.gz", staged)
                else:
                    MNIST(scratch, download=True)
                raw.mkdir(parents=True, exist_ok=True)
                shutil.move(staged / name, raw / name)
    except (RuntimeError, OSError, EOFError) as error:
        raise DataError(
            f"MNIST is not in {raw}, and couldn't be fetched ({shorten(str(error), 200)}).\n"
            f"Put {', '.join(f'{name}.gz' for name in MNIST_FILES)} there, or set PNO_DATA to a "
            "folder that has MNIST/raw. `--data.source digits` needs no download."
        ) from None


def _raw(folder: Path) -> Path:
    return folder / "MNIST" / "raw"
