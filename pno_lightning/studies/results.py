"""What the runs of a study found, as data frames."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pno_lightning.studies.grid import Run
from pno_lightning.studies.runner import Runner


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
        figures["test/samples"] = len(scores["regrets"])
        epochs = _epochs(folder / "metrics.csv")
        if len(epochs):
            figures |= epochs.loc[epochs["val/regret"].idxmin()].drop("epoch").to_dict()
            curves.append(epochs.assign(**levels)[[*levels, *epochs]])
        where = folder.relative_to(runner.folder).as_posix()
        rows.append(levels | figures | {"seconds": result["seconds"], "folder": where, "error": ""})
    return pd.DataFrame(rows), pd.concat(curves, ignore_index=True) if curves else pd.DataFrame()


def regrets_by_seed(runs: pd.DataFrame, folder: Path) -> dict[int, np.ndarray]:
    """Each test sample's regret, for those of one cell's runs that finished."""
    return {
        run.seed: np.array(json.loads((folder / run.folder / "test.json").read_bytes())["regrets"])
        for run in runs[runs["error"] == ""].itertuples()
    }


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
