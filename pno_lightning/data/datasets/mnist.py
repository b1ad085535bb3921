"""Knapsacks and matchings whose items are images, each worth its digit."""

from typing import Any, Literal, get_args

import torch
from torch import Tensor

from pno_lightning.data.base import ProblemData
from pno_lightning.data.datasets.digits import Source, download_mnist, load_digits
from pno_lightning.data.samples import Samples
from pno_lightning.errors import InputError, require_choice, require_not_negative, require_positive
from pno_lightning.predictors import Task
from pno_lightning.predictors.pairings import edge_products
from pno_lightning.problems import BipartiteMatching, Knapsack

Setting = Literal["different", "identical"]
DIGITS = 10


class DigitData(ProblemData):
    """Problem-samples of handwritten digits, which are split 60:20:20 before they are grouped.

    Args:
        source: `mnist`, or scikit-learn's 1,797 bundled `digits`, which need no download.
        setting: `identical` puts the same digits in every sample; `different` draws them freely.
        noise: The deviation of Gaussian noise on the 0 to 255 pixel scale, drawn once.
        max_samples: The most samples in all three splits together, before resampling.
        samples_per_class: Train on this many images of each digit, validate on as many others,
            and test on all the rest.
        resamples: How many times the training images are grouped into problem-samples; with
            `samples_per_class`, the validation images too.
        fresh_samples: Train each epoch on this many newly drawn problem-samples instead.
    """

    groups: list[int]  # the images in each part of a sample, such as a matching's two sides

    def __init__(
        self,
        source: Source = "mnist",
        setting: Setting = "different",
        noise: float = 0.0,
        max_samples: int | None = None,
        samples_per_class: int | None = None,
        resamples: int = 1,
        fresh_samples: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require_choice("source", source, get_args(Source))
        require_choice("setting", setting, get_args(Setting))
        require_not_negative(noise=noise)
        require_positive(max_samples=max_samples, samples_per_class=samples_per_class)
        require_positive(resamples=resamples, fresh_samples=fresh_samples)
        self.samples_per_class, self.resamples = samples_per_class, resamples
        self.fresh_samples = fresh_samples
        self._fresh: dict[int, Samples] = {}
        self.source, self.setting, self.noise, self.max_samples = (
            source,
            setting,
            noise,
            max_samples,
        )

    def make_task(self, image_shape: list[int]) -> Task:
        raise NotImplementedError

    def labels(self, items: Tensor) -> Tensor:
        return self.digits[items].float()

    def split_identity(self) -> tuple[str, dict[str, Any]]:
        few = {"samples_per_class": self.samples_per_class} if self.samples_per_class else {}
        return self.source, {"seed": self.seed, **few}

    def prepare_data(self) -> None:
        if self.source == "mnist":
            download_mnist()

    def load(self) -> tuple[Task, dict[str, Samples]]:
        images, self.digits = load_digits(self.source)
        self.images = images.float()
        if self.noise:
            noise = self.generator("noise")
            for part in self.images.split(4096):
                part.add_(torch.randn(part.shape, generator=noise), alpha=self.noise)
        order = torch.randperm(len(self.digits), generator=self.generator("split"))
        by_digit = [order[self.digits[order] == digit] for digit in range(DIGITS)]
        shares = [members.split(self._share_sizes(len(members))) for members in by_digit]
        self.pools = dict(zip(("train", "val", "test"), zip(*shares, strict=True), strict=True))
        repeats = {"train": self.resamples, "val": self.resamples if self.samples_per_class else 1}
        splits = {}
        for split, limit in zip(self.pools, _sizes(self.max_samples or len(order)), strict=True):
            generator = self.generator(f"{split} samples")
            rounds = [self._draw(split, generator)[:limit] for _ in range(repeats.get(split, 1))]
            splits[split] = Samples(self.images, self.labels, torch.cat(rounds))
        return self.make_task(list(self.images.shape[1:])), splits

    def samples(self, split: str, epoch: int = 0) -> Samples:
        fixed = super().samples(split)
        if split != "train" or self.fresh_samples is None:
            return fixed
        if epoch not in self._fresh:
            generator = self.generator("fresh samples", epoch)
            rounds = [self._draw(split, generator)]
            while len(rounds) * len(rounds[0]) < self.fresh_samples:
                rounds.append(self._draw(split, generator))
            items = torch.cat(rounds)[: self.fresh_samples]
            self._fresh = {epoch: Samples(self.images, self.labels, items)}
        return self._fresh[epoch]

    def _share_sizes(self, images: int) -> list[int]:
        """How one digit's images are divided over the splits."""
        few = self.samples_per_class
        if few is None:
            return _sizes(images)
        if 2 * few >= images:
            raise InputError(
                f"samples_per_class {few} takes {2 * few} images of each digit for training and "
                f"validation, but one digit has only {images}. Lower it to leave some to test on."
            )
        return [few, few, images - 2 * few]

    def _draw(self, split: str, generator: torch.Generator) -> Tensor:
        """Group a split's images into samples, using none twice.

        As in the thesis's 60:20:20 split, the rarest digit sets the count in both settings.
        """
        pool = self.pools[split]
        rarest = min(map(len, pool))
        if self.setting == "different":
            images = _shuffled(torch.cat(pool), generator)
            count = (len(images) if self.samples_per_class else rarest * DIGITS) // sum(self.groups)
            return images[: count * sum(self.groups)].view(count, sum(self.groups))
        pattern = torch.cat([torch.arange(size) % DIGITS for size in self.groups])
        uses = pattern.bincount(minlength=DIGITS).tolist()
        count = rarest // max(uses)
        items = torch.empty(count, len(pattern), dtype=torch.long)
        for digit, (members, times) in enumerate(zip(pool, uses, strict=True)):
            chosen = _shuffled(members, generator)[: count * times]
            items[:, pattern == digit] = chosen.view(count, times)
        # Position must tell nothing about value, or a tie rule would score.
        groups = items.split(self.groups, dim=1)
        mixed = [g.gather(1, torch.rand(g.shape, generator=generator).argsort()) for g in groups]
        return torch.cat(mixed, dim=1)


class MNISTKnapsack(DigitData):
    """A benchmark of handwritten digits: read them, and pick the largest.

    Args:
        items: Images in a knapsack, each of weight 1.
        capacity: How many fit.

    Example:
        >>> MNISTKnapsack(items=6, source="digits", max_samples=50).samples("train").items.shape
        torch.Size([30, 6])
    """

    def __init__(self, items: int = 10, capacity: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require_positive(items=items, capacity=capacity)
        self.groups, self.capacity = [items], capacity

    def make_task(self, image_shape: list[int]) -> Task:
        problem = Knapsack([1.0] * self.groups[0], self.capacity)
        return Task(problem, image_shape, list(range(DIGITS)), scaling="together")


class MNISTMatching(DigitData):
    """A benchmark of handwritten digits: match them in pairs, each worth their product.

    Args:
        left: Images on the left side.
        right: Images on the right side.
        concatenated: Predict each edge from both images, rather than each digit from its own.

    Example:
        >>> MNISTMatching(left=2, right=3, source="digits").task.problem.size
        6
    """

    def __init__(self, left: int = 10, right: int = 10, concatenated: bool = False, **kwargs: Any):
        super().__init__(**kwargs)
        require_positive(left=left, right=right)
        self.groups, self.concatenated = [left, right], concatenated

    def make_task(self, image_shape: list[int]) -> Task:
        problem, digits = BipartiteMatching(*self.groups), range(DIGITS)
        if not self.concatenated:
            return Task(problem, image_shape, list(digits), "product", "together")
        products = sorted({a * b for a in digits for b in digits})
        return Task(problem, image_shape, list(products), "concatenate", "together")

    def labels(self, items: Tensor) -> Tensor:
        digits = super().labels(items)
        return edge_products(*digits.split(self.groups, dim=1)) if self.concatenated else digits


def _sizes(total: int) -> list[int]:
    held_out = round(0.2 * total)
    return [total - 2 * held_out, held_out, held_out]


def _shuffled(values: Tensor, generator: torch.Generator) -> Tensor:
    return values[torch.randperm(len(values), generator=generator)]
