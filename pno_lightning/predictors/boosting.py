"""LightGBM's trees, grown along gradients that are given to them, and stored as text."""

import re
from typing import Any

import numpy as np

from pno_lightning.errors import InputError, require_choice

# The same trees on any number of threads, from any data, and for gradients of our own.
FIXED = {
    "objective": "none",
    "metric": "none",
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "verbosity": -1,
}
NOT_OPTIONS = (
    *("num_class", "num_iterations", "n_estimators", "learning_rate", "early_stopping_round"),
    *("num_threads", "n_jobs", "class_weight", "importance_type"),
)
USUAL_LEAF_ROWS = 20
CURVATURE = 3.0  # assumed of a loss, in the units of the scores and of its gradient


class GrowingTrees:
    """Trees that are being grown on training rows, with their current scores there.

    Args:
        rows: `[rows, features]`, in single precision.
        held_out: Rows whose scores are followed too, or None.
        outputs: Scores a row. Each has trees of its own.
        options: LightGBM's parameters.
    """

    def __init__(
        self, rows: np.ndarray, held_out: np.ndarray | None, outputs: int, options: dict[str, Any]
    ) -> None:
        import lightgbm

        leaf_rows = {"min_data_in_leaf": min(USUAL_LEAF_ROWS, max(len(rows) // 8, 1))}
        if "min_child_samples" in options:  # scikit-learn's name for it
            leaf_rows = {}
        parameters = leaf_rows | options | FIXED | {"num_class": outputs}
        # Any more, and a round would overshoot.
        self._curvature = min(CURVATURE, 1 / options.get("learning_rate", 0.1))
        try:
            training = lightgbm.Dataset(rows, np.zeros(len(rows)), params=parameters)
            self._booster = lightgbm.Booster(parameters, training)
            if held_out is not None:
                others = training.create_valid(held_out, np.zeros(len(held_out)), params=parameters)
                self._booster.add_valid(others, "val")
        except lightgbm.basic.LightGBMError as error:
            raise InputError(f"LightGBM refuses its options or the data: {error}") from None

    def scores(self, held_out: bool = False) -> np.ndarray:
        """`[rows]` or `[rows, outputs]`, without going through the earlier trees again."""
        seen = []

        def note(scores: np.ndarray, rows: Any) -> tuple[str, float, bool]:
            seen.append(scores)
            return "", 0.0, False

        (self._booster.eval_valid if held_out else self._booster.eval_train)(note)
        return seen[0]

    def grow(self, gradient: np.ndarray, rounds: int = 1) -> None:
        """With a unit Hessian, a leaf moves against its rows' mean gradient.

        Later rounds estimate the gradient from how far the scores have moved since the first.
        """
        hessian = np.ones_like(gradient, np.float32)
        start = self.scores().copy() if rounds > 1 else None
        self._booster.update(fobj=lambda *_: (gradient, hessian))
        for _ in range(rounds - 1):
            self._booster.update(
                fobj=lambda now, _: (gradient + self._curvature * (now - start), hessian)
            )

    @property
    def rounds(self) -> int:
        """Those so far in which some tree could be grown."""
        return self._booster.current_iteration()

    def stored(self, rounds: int) -> np.ndarray:
        """The first rounds, in LightGBM's own format, as bytes."""
        text = self._booster.model_to_string(rounds) if rounds else ""
        # What follows the trees only describes the run, its number of threads included.
        return np.frombuffer(text.partition("\nparameters:")[0].encode(), np.uint8)


class StoredTrees:
    """Trees that were grown earlier."""

    def __init__(self, stored: np.ndarray) -> None:
        import lightgbm

        self.stored = stored
        self._booster = lightgbm.Booster(model_str=stored.tobytes().decode())

    def scores(self, rows: np.ndarray, threads: int) -> np.ndarray:
        single = rows.astype(np.float32)  # as in training
        return np.asarray(self._booster.predict(single, raw_score=True, num_threads=threads))


def refuse_unknown(options: dict[str, Any]) -> None:
    """LightGBM would ignore a misspelt parameter, and some would undo what `Boosted` sets."""
    import lightgbm

    tiny = GrowingTrees(np.zeros((2, 1), np.float32), None, 1, {})._booster.model_to_string()
    names = {*re.findall(r"^\[(\w+): ", tiny, re.MULTILINE), *lightgbm.LGBMRegressor().get_params()}
    for name in options:
        require_choice("LightGBM option", name, sorted(names - {*FIXED, *NOT_OPTIONS}))
