"""The classical baselines: a scikit-learn regressor, then the solver."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.errors import InputError
from pno_lightning.methods.direct import DirectMethod
from pno_lightning.predictors import Recipe, regressors
from pno_lightning.predictors.regressors import Arrays, Examples, Kind, Regression


class Regressor(DirectMethod):
    """Forecasts with a scikit-learn regressor, then solves for the forecast.

    This is the usual practice, and so the baseline to beat. It fits one regressor for each
    predicted parameter, in a single epoch. Choose it for little data, or to see what training on
    decisions gains. Tune `kind`, and that estimator's `options`.

    Args:
        kind: Linear regression, `ridge` with a cross-validated penalty, or the robust `huber`; k
            nearest neighbours, a tree, a random forest or extra trees. Each gets standardised
            features. From Python it may also be any scikit-learn estimator.
        options: Keywords for the scikit-learn class, such as `n_neighbors`.
        estimator: Any scikit-learn estimator, in place of `kind`; in a config, a `Recipe`. It gets
            the features as they are. Unless it is a plain linear model or forest, a checkpoint
            holds the training rows, and fits it again on loading.

    Example:
        >>> import pno_lightning as pno
        >>> from sklearn.linear_model import Ridge
        >>> data = pno.SyntheticKnapsack(train_samples=32, val_samples=8, items=8)
        >>> method = pno.fit(Regressor(Ridge(alpha=3)), data)
    """

    steps_per_epoch = 1
    takes_shared_features = True

    def __init__(
        self,
        kind: Kind | None = "linear",
        options: dict[str, Any] | None = None,
        estimator: Recipe | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if hasattr(kind, "get_params") and estimator is None:
            kind, estimator = None, kind
        if estimator is not None:
            estimator = Recipe.of_estimator(estimator)
            if not isinstance(estimator, Recipe) or options or kind not in (None, "linear"):
                raise InputError("give a scikit-learn estimator alone, without kind or options.")
            kind = None
        self._remember(kind=kind, estimator=estimator)
        self.kind, self.options, self.estimator = kind, options, estimator
        self._regression = self._new_regression()

    def _new_regression(self) -> Regression:
        recipe = self.estimator or regressors.recipe_of(self.kind, self.options or {})  # type: ignore[arg-type]
        return regressors.regression_for(recipe, standardises=self.estimator is None)

    def fit_step(self, step: int) -> None:
        if not (self.current_epoch and self.fitted):  # a resumed run is complete already
            self._seeds = np.random.default_rng(self.ranks.gather(int(torch.randint(2**31, ())))[0])
            self.fitted = self.fit_all(*self.training_labels(self.data))
        self.trainer.should_stop = True

    def fit_all(self, labels: np.ndarray, real: np.ndarray) -> Arrays:
        return self.fit_arrays(self.data.samples("train"), labels, real)

    def fit_arrays(
        self,
        samples: Samples,
        labels: np.ndarray,
        real: np.ndarray,
        regression: Regression | None = None,
    ) -> Arrays:
        """Fit the samples' `labels` where they are `real`, by default with the chosen regressor."""
        if regression is None:
            regression = self._regression = self._new_regression()
        seed = int(self._seeds.integers(2**31))
        fitted: Arrays = {}
        # Several outputs are fitted together only if every sample that is used has them all.
        apart = not self.task.layout.has_items and bool((real != real[:, :1]).any())
        for name, part in self._groups(apart).items():
            marked, targets = real[:, part], labels[:, part]
            if not marked.any():
                raise InputError(f"no training sample has a true value of {name}.")
            if self.task.layout.has_items:
                examples = Examples(
                    partial(self._rows_in_parts, samples, part, marked), targets[marked]
                )
            else:
                rows = partial(self._rows_in_parts, samples, slice(None), marked[:, :1])
                targets = targets[marked[:, 0]]
                examples = Examples(rows, targets[:, 0] if targets.shape[1] == 1 else targets)
            try:
                arrays = regression.fit(examples, seed)
            except ValueError as error:
                raise InputError(f"the regressor can't be fitted: {error}") from None
            fitted |= {f"{name}.{key}": array for key, array in arrays.items()}
        return fitted | ({"apart": np.array(True)} if apart else {})

    def _groups(self, apart: bool) -> dict[str, slice]:
        """The labels that each regressor predicts."""
        if not apart:
            return self.task.parts
        return {f"label {at}": slice(at, at + 1) for at in range(sum(self.task.sizes()))}

    def _rows_in_parts(
        self, samples: Samples, items: slice, marked: np.ndarray
    ) -> Iterator[np.ndarray]:
        used = np.flatnonzero(marked.any(axis=1))
        for index, features in self.features_in_parts(samples, used):
            yield features[:, items][marked[index]]

    def forecast(
        self, fitted: Arrays, features: np.ndarray, regression: Regression | None = None
    ) -> np.ndarray:
        regression, parts = regression or self._regression, []
        for name, part in self._groups("apart" in fitted).items():
            arrays = {key.removeprefix(f"{name}."): array for key, array in fitted.items()}
            own = features[:, part] if self.task.layout.has_items else features
            values = regression.predict(arrays, own.reshape(-1, features.shape[2]))
            parts.append(values.reshape(len(features), -1))
        return np.concatenate(parts, axis=1, dtype=float)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        rows = self.rows(features)
        if not self.fitted:
            return self.unfitted_prediction(rows)
        return torch.from_numpy(self.forecast(self.fitted, rows))
