"""Deciding on a forecast that you already have."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data.baselines import column_forecast, mean_forecast, training_mean
from pno_lightning.methods.direct import DirectMethod


class Forecast(DirectMethod):
    """Solves for a forecast that is among the features, and learns nothing.

    This is what you would earn without a model of ours, and so the figure to beat.

    Args:
        column: A `Table`'s feature, such as `day_ahead` or `price lag 7`, or the position of one
            of the features of `Arrays`. Give a list for several predicted parameters, or for
            values that share their features. By default it is the table's own `forecast`, and
            without that the training mean.

    Example:
        >>> import pno_lightning as pno
        >>> x = np.random.default_rng(0).random((20, 4, 2))
        >>> data = pno.Arrays(x, x[..., 1], problem=pno.Knapsack(capacity=2))
        >>> pno.evaluate(pno.fit(Forecast(1), data), data)["regret"]
        0.0
    """

    steps_per_epoch = 1
    takes_shared_features = True

    def __init__(self, column: int | str | list[int | str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.column = column

    @property
    def columns(self) -> list[int | str]:
        return np.array([] if self.column is None else self.column, object).ravel().tolist()

    def fit_step(self, step: int) -> None:
        data, samples = self.data, self.data.samples("train")
        if columns := self.columns or data.forecast:
            places = list(map(data.feature_place, columns))
            column_forecast(self.task, samples.features_of(torch.arange(1)), places)
            self.fitted = {"places": np.array(places)}
        else:
            self.fitted = {"mean": training_mean(self.task, samples).numpy()}
        self.trainer.should_stop = True

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.rows(features)
        if not self.fitted:
            return self.unfitted_prediction(rows)
        if "places" in self.fitted:
            places = self.fitted["places"].tolist()
            return column_forecast(self.task, torch.from_numpy(rows), places)
        mean = torch.from_numpy(self.fitted["mean"])
        return mean_forecast(mean, len(rows), self.label_count(rows))
