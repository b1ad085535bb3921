"""Forecasts of many equally likely outcomes."""

from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from pno_lightning.data import Samples
from pno_lightning.errors import InputError, NotApplicableError
from pno_lightning.methods.regressor import Regressor
from pno_lightning.predictors import forecast_errors, regressors
from pno_lightning.predictors.outcomes import MAX_OUTCOMES, fit_outcomes, like_outcomes
from pno_lightning.predictors.regressors import Arrays, Regression

Source = Literal["auto", "errors", "spread", "forest", "neighbours", "mixed"]
SOURCES: tuple[Source, ...] = get_args(Source)[1:]  # a checkpoint stores a place in this
Way = tuple[Source, bool]  # a source, and whether the scale is logarithmic

LEAST_SPREAD = 0.3  # of the mean one, so that no sample is taken for certain


class Past(NamedTuple):
    """The samples to learn from."""

    samples: Samples
    labels: np.ndarray
    real: np.ndarray  # which of the labels count
    weights: np.ndarray  # of each sample's errors

    @property
    def used(self) -> np.ndarray:
        return np.flatnonzero(self.real.any(axis=1))


class ProbabilisticRegressor(Regressor):
    """The half of `Hedged` that fits and gives scenarios. Its settings are described there."""

    scenarios: int
    candidates: int
    relative: bool | None
    uses_known: bool

    def _new_regression(self) -> Regression:
        if self.kind != "blend":
            return super()._new_regression()
        return regressors.regression_for(regressors.recipe_of("ridge", self.options or {}), True)

    @property
    def chosen_source(self) -> Source:
        """Where the fitted method's scenarios come from."""
        return SOURCES[int(self.fitted.get("source", 0))]

    def fit_each(self, past: Past, ways: list[Way]) -> list[Arrays]:
        """The arrays of each way. What they have in common is fitted once."""
        seen = past.labels[past.real]
        unit, counted = np.abs(seen).mean() / 4 or 1.0, np.array_equal(seen, np.rint(seen))

        @cache
        def forecast(relative: bool) -> tuple[Arrays, np.ndarray]:
            # Unlike a logarithm, this also takes zero and below.
            targets = np.arcsinh(past.labels / unit) if relative else past.labels
            fitted, errors = self._fit_forecast(past._replace(labels=targets))
            # A padded item takes the error of some real one.
            errors = np.where(
                past.real, errors, self._seeds.choice(errors[past.real], errors.shape)
            )
            scale = {"unit": np.array(unit), "relative": np.array(relative)}
            scale["counted"] = np.array(counted)
            return fitted | scale | self._candidate_draws(errors[past.used]), errors

        @cache
        def outcomes(by_forest: bool) -> Arrays:
            latest, seed = past.used[-MAX_OUTCOMES:], int(self._seeds.integers(2**31))
            rows = self.rows(past.samples.features_of(torch.from_numpy(latest)))
            rows = rows.reshape(len(rows), -1)
            return under("past", fit_outcomes(rows, past.labels[latest], by_forest, seed))

        fits = []
        for source, relative in ways:
            fitted, errors = forecast(relative)
            if source == "spread":
                spread, errors = self._fit_spread(past, errors)
                fitted = fitted | spread
            elif source != "errors":
                fitted = fitted | outcomes(source != "neighbours")
            count = max(self.scenarios // 2, 1) if source == "mixed" else self.scenarios
            few = forecast_errors.representative(
                errors[past.used], past.weights[past.used], count, self._seeds
            )
            fits.append(fitted | {"errors": few, "source": np.array(SOURCES.index(source))})
        return fits

    def _fit_forecast(self, past: Past) -> tuple[Arrays, np.ndarray]:
        """The forecast of the labels, and its errors on samples that it didn't see."""
        errors = past.labels - self._out_of_fold(past)
        fitted = self.fit_arrays(past.samples, past.labels, past.real)
        if self.kind == "blend":
            trees, shares = regressors.SmallForest(), []
            others = past.labels - self._out_of_fold(past, trees)
            for part in self.task.parts.values():
                own, real = errors[:, part], past.real[:, part]
                shares.append(forecast_errors.blend_share(own[real], others[:, part][real]))
                own += shares[-1] * (others[:, part] - own)
            if any(shares):
                arrays = self.fit_arrays(past.samples, past.labels, past.real, trees)
                fitted |= under("trees", arrays | {"shares": np.array(shares)})
        if self.uses_known:
            fitted |= self._fit_known(past, errors)
            errors -= self._revision(fitted, past.labels - errors, past.samples.known)
        return fitted, errors

    def _out_of_fold(self, past: Past, regression: Regression | None = None) -> np.ndarray:
        forecasts = past.labels.copy()
        for held_out in forecast_errors.folds(past.used):
            others = past.real.copy()
            others[held_out] = False
            fitted = self.fit_arrays(past.samples, past.labels, others, regression)
            for index, features in self.features_in_parts(past.samples, held_out):
                forecasts[index] = self.forecast(fitted, features, regression)
        return forecasts

    def _fit_known(self, past: Past, errors: np.ndarray) -> Arrays:
        """For each predicted parameter, how the known ones explain its forecast's errors."""
        known, forecasts = past.samples.known, past.labels - errors
        fitted: Arrays = {}
        for name, part in self.task.parts.items():
            real = past.real[:, part]
            reads = {
                other: np.array(True)
                for other in known.keys() - {"mask"}
                if known[other][0].numel() in (1, real.shape[1])
            }
            if reads:
                terms = _terms(forecasts[:, part], real, known, sorted(reads))
                slopes = forecast_errors.explaining(terms[real], errors[:, part][real])
                fitted |= under(f"reads/{name}", reads) | {f"slopes/{name}": slopes}
        if not fitted:
            raise NotApplicableError(
                "uses_known needs a known parameter that the samples give, as one number or one "
                "for each predicted number, and this data has none. Leave it out."
            )
        return dict(sorted(fitted.items()))

    def _revision(self, fitted: Arrays, forecast: np.ndarray, known: dict[str, Any]) -> np.ndarray:
        """What the known parameters add to the forecast."""
        revision, mask = np.zeros_like(forecast), self.task.label_mask(known.get("mask"))
        real = np.broadcast_to(True if mask is None else mask.cpu().numpy(), forecast.shape)
        for name, slopes in within("slopes", fitted).items():
            part, reads = self.task.parts[name], sorted(within(f"reads/{name}", fitted))
            terms = _terms(forecast[:, part], real[:, part], known, reads)
            revision[:, part] = (terms * slopes).sum(axis=2)
        return revision

    def _fit_spread(self, past: Past, errors: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """A second regressor for the errors' size, and the errors in that unit."""
        sizes = np.abs(errors)
        usual = sizes[past.used].mean(axis=0)
        if self.task.layout.has_items and len(self.task.parts) == 1:
            usual = np.full(1, sizes[past.real].mean())  # a later sample may have other items
        least = LEAST_SPREAD * np.where(usual > 0, usual, 1e-300)
        expected = np.maximum(self._out_of_fold(past._replace(labels=sizes)), least)
        fitted = under("spread", self.fit_arrays(past.samples, sizes, past.real))
        return fitted | {"least": least}, errors / expected

    def _candidate_draws(self, errors: np.ndarray) -> Arrays:
        """Drawn once, so that a sample's plan depends on nothing but its own features."""
        count, generator = self.candidates, self._seeds
        stretched = generator.choice(errors, count) * generator.uniform(0, 1.5, (count, 1))
        stretched += generator.normal(0, errors.std(), stretched.shape) * generator.uniform(
            0, 1, (count, 1)
        )
        # Most stay near the forecast; a few are far too bold, for corrections that are cheap.
        scales = np.exp(np.where(np.arange(count) % 4 == 3, 3.0, generator.normal(0, 0.2, count)))
        if self.task.problem.recourse is not None:  # the best plan is then often for a quantile
            levels = np.linspace(0, 1, count // 2 + 2)[1:-1]
            stretched[count - len(levels) :] = np.quantile(errors, levels, axis=0)
            scales[count - len(levels) :] = 1
        stretched[0], scales[0] = 0, 1
        return {"stretched": stretched, "scales": scales}

    def centre(self, fitted: Arrays, rows: np.ndarray, known: dict[str, Any] | None) -> np.ndarray:
        """The forecast on the fitted scale. With None for `known`, from the features alone."""
        forecast = self.forecast(fitted, rows)
        if trees := within("trees", fitted):
            towards = self.forecast(trees, rows, regressors.SmallForest()) - forecast
            for part, share in zip(self.task.parts.values(), trees["shares"], strict=True):
                forecast[:, part] += share * towards[:, part]
        if known is None or not within("slopes", fitted):
            return forecast
        return forecast + self._revision(fitted, forecast, known)

    def around(self, fitted: Arrays, centre: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """`[B, errors, n]` on the parameter's own scale. A wider sample takes the errors again."""
        values = centre[:, None] + errors[..., np.arange(centre.shape[1]) % errors.shape[-1]]
        return np.sinh(values) * fitted["unit"] if fitted.get("relative", self.relative) else values

    def scenarios_of(
        self, fitted: Arrays, rows: np.ndarray, known: dict[str, Any] | None
    ) -> np.ndarray:
        """`[B, scenarios, n]`, equally likely."""
        source, errors = SOURCES[int(fitted.get("source", 0))], fitted["errors"]
        centre = self.centre(fitted, rows, known)
        if source == "spread":
            sizes = np.maximum(self.forecast(within("spread", fitted), rows), fitted["least"])
            errors = sizes[:, None] * errors[:, np.arange(sizes.shape[1]) % errors.shape[1]]
        if not (past := within("past", fitted)):
            return self.around(fitted, centre, errors)
        if rows[0].size != len(past["mean"]):
            raise InputError("past outcomes are no scenarios for samples of another size.")
        errors = errors[: self.scenarios // 2 if source == "mixed" else 0]
        outcomes = like_outcomes(past, rows.reshape(len(rows), -1), self.scenarios - len(errors))
        return np.concatenate([self.around(fitted, centre, errors), outcomes], axis=1)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """The forecast from the features, as the mean of the scenarios."""
        if not self.fitted:
            return super().forward(features, mask)
        scenarios = self.scenarios_of(self.fitted, self.rows(features), None)
        return torch.from_numpy(scenarios.mean(axis=1))


def _terms(
    forecast: np.ndarray, real: np.ndarray, known: dict[str, Any], names: list[str]
) -> np.ndarray:
    values = [forecast]
    for name in names:
        if known.get(name) is None:
            raise InputError(f"the forecast was fitted with the known {name}, so give that too.")
        given = torch.atleast_1d(torch.as_tensor(known[name], dtype=torch.float64)).cpu().numpy()
        given = given.reshape(len(given), -1)
        if len(given) not in (1, len(real)) or given.shape[1] not in (1, real.shape[1]):
            raise InputError(f"{name} has shape {list(given.shape)}; expected {list(real.shape)}.")
        if not np.isfinite(given).all(where=real if given.shape == real.shape else True):
            raise InputError(f"the forecast reads {name}, which must therefore be finite.")
        values.append(given)
    return forecast_errors.evidence(values, real)


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Arrays) -> Arrays:
    start = f"{prefix}/"
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}
