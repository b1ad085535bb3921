"""scikit-learn's regressors, fitted into plain arrays that are safe to store."""

from typing import Any, Literal

import numpy as np

from pno_lightning.errors import InputError, require_choice

Kind = Literal["linear", "knn", "cart", "forest", "extra_trees"]
Arrays = dict[str, np.ndarray]

LEAF = -1


def estimator(kind: Kind, options: dict[str, Any], seed: int) -> Any:
    from sklearn import ensemble, linear_model, neighbors, tree

    made = {
        "linear": linear_model.LinearRegression,
        "knn": neighbors.KNeighborsRegressor,
        "cart": tree.DecisionTreeRegressor,
        "forest": ensemble.RandomForestRegressor,
        "extra_trees": ensemble.ExtraTreesRegressor,
    }[kind]()
    for name in options:
        require_choice(f"option of {type(made).__name__}", name, made.get_params())
    seeded = {"random_state": seed} if "random_state" in made.get_params() else {}
    return made.set_params(**seeded | options)


def fit(
    kind: Kind, options: dict[str, Any], seed: int, rows: np.ndarray, targets: np.ndarray
) -> Arrays:
    deviation = np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0)
    arrays = {"mean": rows.mean(axis=0), "deviation": deviation}
    rows = (rows - arrays["mean"]) / deviation
    try:
        model = estimator(kind, options, seed).fit(rows, targets)
        model.predict(rows[:1])  # k-NN finds out only now that it has too few rows
    except ValueError as error:
        raise InputError(f"the {kind} regressor can't be fitted: {error}") from None
    if kind == "linear":
        return arrays | {"coefficients": model.coef_, "intercept": np.array(model.intercept_)}
    if kind == "knn":
        return arrays | {"rows": rows, "targets": targets}
    trees = [each.tree_ for each in getattr(model, "estimators_", [model])]
    arrays["roots"] = np.cumsum([0] + [each.node_count for each in trees[:-1]])
    for name in ("children_left", "children_right", "feature"):
        arrays[name] = np.concatenate([getattr(each, name) for each in trees]).astype(np.int32)
    for name in ("threshold", "value"):
        arrays[name] = np.concatenate([getattr(each, name).ravel() for each in trees])
    return arrays


def predict(kind: Kind, options: dict[str, Any], arrays: Arrays, rows: np.ndarray) -> np.ndarray:
    rows = (rows - arrays["mean"]) / arrays["deviation"]
    if kind == "linear":
        return (rows * arrays["coefficients"]).sum(axis=1) + arrays["intercept"]
    if kind == "knn":
        return estimator(kind, options, 0).fit(arrays["rows"], arrays["targets"]).predict(rows)
    rows = rows.astype(np.float32)  # as scikit-learn's trees compare them
    total = np.zeros(len(rows))
    for root in arrays["roots"]:
        nodes, moving = np.full(len(rows), root), np.arange(len(rows))
        while len(moving := moving[arrays["children_left"][nodes[moving]] != LEAF]):
            at = nodes[moving]
            goes_left = rows[moving, arrays["feature"][at]] <= arrays["threshold"][at]
            nodes[moving] = root + np.where(
                goes_left, arrays["children_left"][at], arrays["children_right"][at]
            )
        total += arrays["value"][nodes]
    return total / len(arrays["roots"])
