"""scikit-learn's regressors, fitted into plain arrays that are safe to store."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from pno_lightning.errors import InputError, require_choice
from pno_lightning.predictors.recipes import Recipe

Kind = Literal["linear", "ridge", "huber", "knn", "cart", "forest", "extra_trees"]
Arrays = dict[str, np.ndarray]

KINDS = {
    "linear": "sklearn.linear_model.LinearRegression",
    "ridge": "sklearn.linear_model.RidgeCV",
    "huber": "sklearn.linear_model.HuberRegressor",
    "knn": "sklearn.neighbors.KNeighborsRegressor",
    "cart": "sklearn.tree.DecisionTreeRegressor",
    "forest": "sklearn.ensemble.RandomForestRegressor",
    "extra_trees": "sklearn.ensemble.ExtraTreesRegressor",
}
USUAL_OPTIONS = {"ridge": {"alphas": np.logspace(-4, 4, 17).tolist()}}
LEAF = -1
NEGLIGIBLE = 1e-12  # a direction's variance beside the largest, below which it is rounding
TINY_TARGETS = 1e-4  # scikit-learn's trees stop splitting at a fixed, small variance


@dataclass
class Examples:
    """Rows of features with their targets. The rows come in parts, which bounds the memory."""

    parts: Callable[[], Iterator[np.ndarray]]  # each `[rows, features]`, in float64
    targets: np.ndarray  # `[rows]`, or `[rows, outputs]`

    def scaling(self) -> Arrays:
        """Each feature's mean, and its deviation, or 1 where it is constant."""
        origin = next(self.parts())[0]  # from which a constant feature is exactly 0
        mean = origin + sum((part - origin).sum(axis=0) for part in self.parts()) / len(self)
        variance = sum(np.square(part - mean).sum(axis=0) for part in self.parts()) / len(self)
        return {"mean": mean, "deviation": np.where(variance > 0, np.sqrt(variance), 1.0)}

    def scaled(self, arrays: Arrays) -> Iterator[tuple[slice, np.ndarray]]:
        start = 0
        for part in self.parts():
            yield slice(start, start + len(part)), _scaled(arrays, part)
            start += len(part)

    def whole(self, arrays: Arrays, dtype: type) -> np.ndarray:
        rows: np.ndarray = np.empty((len(self), next(self.parts()).shape[1]), dtype)
        for place, part in self.scaled(arrays):
            rows[place] = part
        return rows

    def select(self, kept: np.ndarray) -> "Examples":
        """The examples that are marked, held in memory."""
        rows = np.concatenate([part[kept[place]] for place, part in self.scaled({})])
        return Examples(lambda: iter([rows]), self.targets[kept])

    def __len__(self) -> int:
        return len(self.targets)


class Regression(Protocol):
    """A way to fit examples into plain arrays, and to predict from those arrays."""

    def fit(self, examples: Examples, seed: int) -> Arrays: ...

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray: ...


class Estimated:
    """Any estimator. Its arrays are the examples, to which it is fitted again on loading."""

    def __init__(self, recipe: Recipe, standardises: bool) -> None:
        self.recipe, self.standardises = recipe, standardises
        self._models: dict[int, tuple[np.ndarray, Any]] = {}

    def fit(self, examples: Examples, seed: int) -> Arrays:
        arrays = self.scaling(examples) | {"targets": examples.targets, "seed": np.array(seed)}
        arrays["rows"] = examples.whole(arrays, float)
        self.predict(arrays, next(examples.parts())[:1])  # k-NN finds only now if rows are too few
        return arrays

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        training = arrays["rows"]
        if self._models.get(id(training), [None])[0] is not training:
            model = self.fitted(training, arrays["targets"], int(arrays.get("seed", 0)))
            self._models[id(training)] = training, model
        return self._models[id(training)][1].predict(_scaled(arrays, rows))

    def scaling(self, examples: Examples) -> Arrays:
        return examples.scaling() if self.standardises else {}

    def fitted(self, rows: np.ndarray, targets: np.ndarray, seed: int, **settings: Any) -> Any:
        from sklearn.multioutput import MultiOutputRegressor

        model = self.recipe.estimator().set_params(**settings)
        unseeded = [k for k, v in model.get_params().items() if "random_state" in k and v is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
        if targets.ndim > 1 and not _takes_many_outputs(model):
            model = MultiOutputRegressor(model)
        return model.fit(rows, targets)


class Linear(Estimated):
    """A linear model, as its coefficients."""

    def fit(self, examples: Examples, seed: int) -> Arrays:
        arrays = self.scaling(examples)
        model = self.fitted(examples.whole(arrays, float), examples.targets, seed)
        each = getattr(model, "estimators_", [model])
        shape = examples.targets.shape[1:]
        coefficients = np.reshape([one.coef_ for one in each], (*shape, -1))
        intercept = np.ravel([one.intercept_ for one in each]).astype(float)
        return arrays | {"coefficients": coefficients, "intercept": intercept}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        rows = _scaled(arrays, rows)
        # Unlike a matrix product, this rounds equal rows equally in any batch.
        sums = [(rows * each).sum(axis=1) for each in np.atleast_2d(arrays["coefficients"])]
        return np.stack(sums, axis=1) + arrays["intercept"]


class LeastSquares(Linear):
    """Ordinary least squares, which needs only sums over the rows, however many they are."""

    def fit(self, examples: Examples, seed: int) -> Arrays:
        arrays, targets = examples.scaling(), examples.targets
        intercept = targets.mean(axis=0) * self.recipe.settings.get("fit_intercept", True)
        gram: Any = 0
        moments: Any = 0
        for place, rows in examples.scaled(arrays):
            gram, moments = gram + rows.T @ rows, moments + rows.T @ (targets[place] - intercept)
        variances, directions = np.linalg.eigh(gram)
        kept = variances > NEGLIGIBLE * variances[-1]
        coefficients = np.zeros(moments.T.shape)
        if kept.any():  # a few rows that have the same sums
            lengths, directions = np.sqrt(variances[kept])[:, None], directions[:, kept].T
            few = lengths * directions, (directions / lengths) @ moments
            coefficients = self.fitted(*few, seed, fit_intercept=False).coef_
        return arrays | {"coefficients": coefficients, "intercept": np.array(intercept)}


class Trees(Estimated):
    """A tree or a forest, as its nodes."""

    def fit(self, examples: Examples, seed: int) -> Arrays:
        arrays, targets = self.scaling(examples), examples.targets
        unit = 2.0 ** math.frexp(size)[1] if (size := targets.std()) < TINY_TARGETS else 1.0
        model = self.fitted(examples.whole(arrays, np.float32), targets / unit, seed)
        trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
        arrays["roots"] = np.cumsum([0] + [each.node_count for each in trees[:-1]])
        for name in ("children_left", "children_right", "feature"):
            arrays[name] = np.concatenate([getattr(each, name) for each in trees]).astype(np.int32)
        arrays["threshold"] = np.concatenate([each.threshold for each in trees])
        values = np.concatenate([each.value for each in trees])
        return arrays | {"value": unit * values.reshape(-1, *targets.shape[1:])}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        total = np.zeros((len(rows), *arrays["value"].shape[1:]))
        for nodes in leaves(arrays, rows):
            total += arrays["value"][nodes]
        return total / len(arrays["roots"])


class SmallForest(Trees):
    """A random forest whose time and size are bounded, however large the data."""

    MOST_ROWS, MOST_FEATURES, MOST_LEAF_VALUES = 5000, 2**17, 10_000  # the last for each tree

    def __init__(self) -> None:
        settings = {"n_estimators": 30, "max_features": 0.4}
        super().__init__(Recipe(KINDS["forest"], settings), standardises=True)

    def fit(self, examples: Examples, seed: int) -> Arrays:
        width = next(examples.parts()).shape[1]
        count = min(self.MOST_ROWS, math.ceil(self.MOST_FEATURES / width))
        if len(examples) > count:
            examples = examples.select(
                np.random.default_rng(seed).permutation(len(examples)) < count
            )
        leaf = max(5, examples.targets.size // self.MOST_LEAF_VALUES)
        self.recipe.settings["min_samples_leaf"] = leaf
        return super().fit(examples, seed)


def leaves(arrays: Arrays, rows: np.ndarray) -> Iterator[np.ndarray]:
    """For each tree of a fitted `Trees`, the node at which each row ends."""
    rows = _scaled(arrays, rows).astype(np.float32)  # as scikit-learn's trees compare them
    for root in arrays["roots"]:
        nodes, moving = np.full(len(rows), root), np.arange(len(rows))
        while len(moving := moving[arrays["children_left"][nodes[moving]] != LEAF]):
            at = nodes[moving]
            goes_left = rows[moving, arrays["feature"][at]] <= arrays["threshold"][at]
            nodes[moving] = root + np.where(
                goes_left, arrays["children_left"][at], arrays["children_right"][at]
            )
        yield nodes


def recipe_of(kind: Kind, options: dict[str, Any]) -> Recipe:
    require_choice("kind", kind, KINDS)
    usual = Recipe(KINDS[kind]).estimator()
    for name in options:
        require_choice(f"option of {type(usual).__name__}", name, usual.get_params())
    return Recipe(KINDS[kind], USUAL_OPTIONS.get(kind, {}) | options)


def regression_for(recipe: Recipe, standardises: bool) -> Regression:
    """The most compact way to keep what that estimator learns."""
    from sklearn import base, ensemble, linear_model, tree

    model = recipe.estimator()
    if base.is_classifier(model) or not hasattr(model, "predict"):
        raise InputError(f"{type(model).__name__} is not a regressor.")
    ways: dict[type, Callable[[Recipe, bool], Regression]] = {
        linear_model.LinearRegression: LeastSquares if standardises else Linear,
        linear_model.Ridge: Linear,
        linear_model.RidgeCV: Linear,
        linear_model.HuberRegressor: Linear,
        linear_model.Lasso: Linear,
        linear_model.ElasticNet: Linear,
        tree.DecisionTreeRegressor: Trees,
        ensemble.RandomForestRegressor: Trees,
        ensemble.ExtraTreesRegressor: Trees,
    }
    return ways.get(type(model), Estimated)(recipe, standardises)


def _takes_many_outputs(model: Any) -> bool:
    from sklearn.base import MultiOutputMixin

    return isinstance(model, MultiOutputMixin)


def _scaled(arrays: Arrays, rows: np.ndarray) -> np.ndarray:
    return (rows - arrays["mean"]) / arrays["deviation"] if "mean" in arrays else rows
