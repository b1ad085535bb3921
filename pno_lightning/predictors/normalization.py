"""Batch normalisation that gives several processes the result of one."""

import torch
from torch import Tensor, distributed, nn


class SharedBatchNorm(nn.BatchNorm2d):
    """Takes its statistics over all processes' images. Torch's `SyncBatchNorm` needs GPUs."""

    share: float | None = None  # with several processes: 1, or 0 where this one's batch only pads

    def forward(self, images: Tensor) -> Tensor:
        if self.share is None or not self.training:
            return super().forward(images)
        exact = images.double() if images.device.type in ("cpu", "cuda") else images.float()
        count = exact.new_full([self.num_features], exact.numel() / self.num_features)
        own = torch.stack([count, exact.sum(dim=(0, 2, 3)), exact.square().sum(dim=(0, 2, 3))])
        count, total, squares = _Sum.apply(own * self.share)
        mean = total / count
        variance = (squares / count - mean.square()).clamp(min=0)
        with torch.no_grad():
            figures = mean, variance * count / (count - 1).clamp(min=1), None
            for running, figure in zip(self.buffers(), figures, strict=True):
                running += 1 if figure is None else self.momentum * (figure - running)
        scale = self.weight * (variance + self.eps).rsqrt()
        shift = self.bias - mean * scale
        return images * scale.to(images)[:, None, None] + shift.to(images)[:, None, None]


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: object, own: Tensor) -> Tensor:
        total = own.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, upstream: Tensor) -> Tensor:
        return _Sum.forward(ctx, upstream)
