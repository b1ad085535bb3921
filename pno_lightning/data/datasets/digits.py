"""Images of handwritten digits."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.datasets.downloads import download, fetched
from pno_lightning.errors import DataError

Source = Literal["mnist", "digits"]


def load_digits(source: Source) -> tuple[Tensor, Tensor]:
    """All images, `[N, height, width]` from 0 to 255, and their digits."""
    if source == "digits":
        from sklearn import datasets

        bundled = datasets.load_digits()
        return torch.tensor(bundled.images * (255 / 16)).float(), torch.tensor(bundled.target)
    download_mnist()
    return _mnist("images-idx3", header=16).view(-1, 28, 28), _mnist("labels-idx1", header=8).long()


def download_mnist() -> None:
    try:
        download("MNIST")
    except DataError as error:
        raise DataError(f'{error} (`source="digits"` needs no download).') from None


def _mnist(content: str, header: int) -> Tensor:
    """The bytes of the training and the test file, without their headers."""
    paths = [fetched(f"MNIST/raw/{part}-{content}-ubyte") for part in ("train", "t10k")]
    return torch.from_numpy(
        np.concatenate([np.fromfile(p, np.uint8, offset=header) for p in paths])
    )
