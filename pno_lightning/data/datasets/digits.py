"""Images of handwritten digits."""

from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from pno_lightning.data.datasets.folder import damaged, data_folder, fetch, raw_folder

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
    except Exception as error:  # torchvision raises all kinds on a damaged file
        raise damaged("MNIST", error) from None
    return torch.cat([part.data for part in parts]), torch.cat([part.targets for part in parts])


def download_mnist() -> None:
    archives = ", ".join(f"{name}.gz" for name in MNIST_FILES)
    fetch("MNIST", MNIST_FILES, _download, f"{archives}. `--data.source digits` needs no download.")


def _download(scratch: Path) -> None:
    from torchvision.datasets import MNIST
    from torchvision.datasets.utils import extract_archive

    archives = [raw_folder("MNIST") / f"{name}.gz" for name in MNIST_FILES]
    if not all(archive.exists() for archive in archives):
        MNIST(scratch, download=True)
        return
    (scratch / "MNIST" / "raw").mkdir(parents=True)
    for archive in archives:
        extract_archive(archive, scratch / "MNIST" / "raw")
