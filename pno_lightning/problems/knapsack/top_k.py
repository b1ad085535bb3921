"""The knapsack whose items all weigh the same, in torch, so that it stays on the input's device."""

import math

import torch
from torch import Tensor


def best_items(gains: Tensor, count: int) -> Tensor:
    # Unlike topk, a stable sort gives ties to the earlier item on every device.
    best, items = gains.sort(dim=1, descending=True, stable=True)
    worth_taking = (best[:, :count] > 0).to(gains.dtype)
    return torch.zeros_like(gains).scatter_(1, items[:, :count], worth_taking)


def regularized(gains: Tensor, gamma: float, room: float) -> Tensor:
    """`argmax gains·x − γ‖x‖²` over `0 ≤ x ≤ 1` with `Σx ≤ room`: `clip(gains / 2γ − price)`."""
    exact = gains.double()
    with torch.no_grad():
        points = (exact / (2 * gamma)).clamp(0, 1)
        full = points.sum(dim=1, keepdim=True) > room
        # Counted from the last item that fits, the price is in [-1, 0] however large the gains.
        last = exact.topk(min(max(math.ceil(room), 1), gains.shape[1]), dim=1).values[:, -1:]
        relative = ((exact - last) / (2 * gamma)).clamp(-2, 2)
        points = torch.where(full, (relative - _price(relative, room)).clamp(0, 1), points)
        free = ((points > 1e-12) & (points < 1 - 1e-12)).double()
    change = free * (exact - exact.detach()) / (2 * gamma)
    shared = change.sum(dim=1, keepdim=True) / free.sum(dim=1, keepdim=True).clamp(min=1)
    return (points + change - free * full * shared).to(gains.dtype)


def _price(levels: Tensor, room: float) -> Tensor:
    """Where `Σ clip(levels − price)` is `room`. As the price falls, it rises linearly in pieces."""
    corners, order = torch.cat([levels, levels - 1], dim=1).sort(
        dim=1, descending=True, stable=True
    )
    slopes = torch.where(order < levels.shape[1], 1, -1).cumsum(dim=1)
    totals = (slopes.roll(1, dims=1) * (corners.roll(1, dims=1) - corners)).cumsum(dim=1)
    piece = (totals <= room).sum(dim=1, keepdim=True) - 1
    corner, total, slope = (each.gather(1, piece) for each in (corners, totals, slopes))
    return corner - (room - total) / slope.clamp(min=1)
