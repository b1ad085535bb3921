"""What the runs of a study found, as data frames."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pno_lightning.studies.grid import Run
from pno_lightning.studies.runner import Runner

# JSON holds no infinity, and a missing figure would drop a method's worst runs from its mean.
BEYOND_REPAIR = {"test/regret": np.inf, "test/relative_regret": np.inf, "test/quality": -np.inf}
EPOCHS_RANKED_BY = ["val/unrepairable", "val/repaired_regret", "val/regret"]


def run_folder(runner: Runner, run: Run) -> Path | None:
    result = runner.result(run)
    return runner.place(run) / result["folder"] if result else None


def collect(
    runner: Runner, runs: list[Run], errors: dict[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row a run, and one row for each validated epoch. Axes hold their levels as text."""
    rows, curves = [], []
    for run in runs:
        levels = {
            axis: value if axis == "seed" else str(value) for axis, value in run.levels.items()
        }
        folder, result = run_folder(runner, run), runner.result(run)
        if folder is None or result is None:
            rows.append(levels | {"error": errors.get(run.folder_name, "not run")})
            continue
        scores = json.loads((folder / "test.json").read_bytes())
        figures = {name: value for name, value in scores.items() if "/" in name}
        if "regrets" in scores:
            figures["test/samples"] = len(scores["regrets"])
        if scores.get("test/unrepairable"):
            figures |= BEYOND_REPAIR
        epochs = _epochs(folder / "metrics.csv")
        if len(epochs):
            ranks = [name for name in EPOCHS_RANKED_BY if name in epochs]
            figures |= epochs.sort_values(ranks, kind="stable").iloc[0].drop("epoch").to_dict()
            curves.append(epochs.assign(**levels)[[*levels, *epochs]])
        where = folder.relative_to(runner.folder).as_posix()
        rows.append(levels | figures | {"seconds": result["seconds"], "folder": where, "error": ""})
    return pd.DataFrame(rows), pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()


def regrets_by_seed(runs: pd.DataFrame, folder: Path) -> dict[int, np.ndarray]:
    """Each test sample's regret, for those of one cell's runs that finished."""
    return {
        run.seed: _regrets(folder / run.folder / "test.json")
        for run in runs[runs["error"] == ""].itertuples()
    }


def _regrets(path: Path) -> np.ndarray:
    return np.nan_to_num(np.array(json.loads(path.read_bytes())["regrets"], float), nan=np.inf)


def regret_at_stake(runs: pd.DataFrame) -> float:
    """What a poor decision loses on a test sample."""
    random = runs["random/regret"].mean() if "random/regret" in runs else 0.0
    return random if random > 0 else runs["test/optimum"].abs().mean()


def _epochs(path: Path) -> pd.DataFrame:
    logged = pd.read_csv(path) if path.exists() else pd.DataFrame()
    if "val/regret" not in logged:
        return pd.DataFrame()
    validated = logged.dropna(subset="val/regret").filter(regex="^(epoch$|val/)")
    return validated.assign(epoch=validated["epoch"].astype(int) + 1)
