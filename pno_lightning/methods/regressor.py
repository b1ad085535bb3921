"""The classical baselines: a scikit-learn regressor, then the solver."""

from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.errors import InputError, require_choice
from pno_lightning.methods.direct import DirectMethod
from pno_lightning.predictors import regressors
from pno_lightning.predictors.regressors import Arrays, Kind


class Regressor(DirectMethod):
    """Fits one regressor for each predicted parameter, by squared error, in a single epoch.

    Args:
        kind: Linear regression, k nearest neighbours, a tree, a random forest or extra trees.
        options: Keywords for the scikit-learn class, such as `n_neighbors`.
    """

    steps_per_epoch = 1

    def __init__(
        self, kind: Kind = "linear", options: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_choice("kind", kind, get_args(Kind))
        self.kind, self.options = kind, options or {}
        regressors.estimator(kind, self.options, 0)

    def fit_step(self, step: int) -> None:
        if not (self.current_epoch and self.fitted):  # a resumed run is complete already
            self._seeds = np.random.default_rng(self.ranks.gather(int(torch.randint(2**31, ())))[0])
            self.fitted = self.fit_all(*self.training_arrays(self.data))
        self.trainer.should_stop = True

    def fit_all(self, features: np.ndarray, labels: np.ndarray, real: np.ndarray) -> Arrays:
        return self.fit_arrays(features, labels, real)

    def fit_arrays(self, features: np.ndarray, labels: np.ndarray, real: np.ndarray) -> Arrays:
        seed = int(self._seeds.integers(2**31))
        fitted: Arrays = {}
        for name, items in self.task.parts.items():
            rows, targets = features[:, items][real[:, items]], labels[:, items][real[:, items]]
            arrays = regressors.fit(self.kind, self.options, seed, rows, targets)
            fitted |= {f"{name}.{key}": array for key, array in arrays.items()}
        return fitted

    def forecast(self, fitted: Arrays, features: np.ndarray) -> np.ndarray:
        parts = []
        for name, items in self.task.parts.items():
            arrays = {key.removeprefix(f"{name}."): array for key, array in fitted.items()}
            rows = features[:, items].reshape(-1, features.shape[2])
            parts.append(
                regressors.predict(self.kind, self.options, arrays, rows).reshape(len(features), -1)
            )
        return np.concatenate(parts, axis=1)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        if not self.fitted:
            if self._trainer is not None and self.trainer.sanity_checking:
                return torch.ones(features.shape[:2], dtype=torch.float64)
            raise InputError(f"this {type(self).__name__} has not been fitted.")
        return torch.from_numpy(self.forecast(self.fitted, self.rows(features)))
