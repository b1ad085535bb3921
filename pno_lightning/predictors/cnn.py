"""A small convolutional network for grey images."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pno_lightning.errors import InputError, require_not_negative, require_positive
from pno_lightning.predictors.base import refuse_too_many_weights
from pno_lightning.predictors.mlp import MLP
from pno_lightning.predictors.normalization import SharedBatchNorm
from pno_lightning.predictors.task import Task


class CNN(MLP):
    """A network for grey images: convolutions that each halve the image, then dense layers.

    Args:
        channels: The channels of each convolution.
        hidden: The width of each dense hidden layer.
        dropout: The share of hidden units dropped in training.
        blur: The deviation, in pixels, of a fixed Gaussian blur against pixel noise.
        jitter: In training, move, turn, shear and scale each image by up to this share.

    Example:
        >>> import pno_lightning as pno
        >>> method = pno.TwoStage(predictor=CNN(blur=1.0, jitter=0.15))
    """

    def __init__(
        self,
        channels: Sequence[int] = (32, 64),
        hidden: Sequence[int] = (200,),
        dropout: float = 0.0,
        blur: float = 0.0,
        jitter: float = 0.0,
    ) -> None:
        super().__init__(hidden, dropout)
        for count in channels:
            require_positive(channels=count)
        require_not_negative(blur=blur, jitter=jitter)
        self.channels, self.blur, self.jitter = list(channels), blur, jitter

    def build(self, task: Task, outputs: int) -> None:
        if len(task.feature_shape) != 2:
            raise InputError(
                f"CNN needs images [height, width], not features {task.feature_shape}."
            )
        refuse_too_many_weights(25 * sum(map(math.prod, pairwise([1, *self.channels]))))
        self.convolutions, before, sides = nn.Sequential(), 1, task.feature_shape
        for after in self.channels:
            convolution = nn.Conv2d(before, after, 5, stride=2, padding=2, bias=False)
            self.convolutions.extend([convolution, SharedBatchNorm(after), nn.ReLU()])
            before, sides = after, [math.ceil(side / 2) for side in sides]
        self.layers = self.dense_layers([before * math.prod(sides), *self.hidden, outputs])

    def predict(self, features: Tensor, mask: Tensor | None) -> Tensor:
        # Padding stays out of the batch norm's statistics.
        images = features.flatten(0, 1) if mask is None else features[mask]
        if self.blur:
            height, width = (self._smoothing(side, images) for side in images.shape[1:])
            images = height @ images @ width.T
        images = images[:, None]
        if self.jitter and self.training:
            images = self._jittered(images)
        maps = self.convolutions(images.to(memory_format=torch.channels_last))
        codes = maps.permute(0, 2, 3, 1).flatten(1)
        if mask is not None:
            codes = codes.new_zeros(mask.numel(), codes.shape[1]).index_put(
                (mask.flatten(),), codes
            )
        return self.layers(codes.unflatten(0, features.shape[:2]))

    def _smoothing(self, side: int, like: Tensor) -> Tensor:
        places = torch.arange(side).to(like)
        return (-0.5 * ((places[:, None] - places) / self.blur) ** 2).softmax(dim=1)

    def _jittered(self, images: Tensor) -> Tensor:
        change = (2 * torch.rand(len(images), 2, 3, device=images.device) - 1) * self.jitter
        transform = (torch.eye(2, 3, device=images.device) + change).to(images.dtype)
        grid = functional.affine_grid(transform, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
