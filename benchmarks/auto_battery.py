"""A battery's backtest by the command, and `Auto` beside five LightGBMs on the same features.

python benchmarks/auto_battery.py ireland PATH/electricity.csv
python benchmarks/auto_battery.py pjm PATH/storage_data.csv

The LightGBMs are fitted on each fold's whole history, and the best is picked in hindsight.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd
import yaml
from lightgbm import LGBMRegressor
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

import pno_lightning as pno
from pno_lightning.cli import main

SLOW = {"n_estimators": 300, "learning_rate": 0.03, "colsample_bytree": 0.7}
LIGHTGBMS = {
    "default": {},
    "slow": SLOW | {"min_child_samples": 100},
    "small leaves": SLOW | {"num_leaves": 7},
    "extra trees": SLOW | {"extra_trees": True},
    "absolute error": {"objective": "l1", "n_estimators": 200},
}


def lightgbms(config, path):
    settings = config["data"]["init_args"] | {"path": path, "val_share": 0}
    table = pno.Table(**settings | {"problem": pno.Battery(**settings["problem"]["init_args"])})
    methods = {
        name: pno.Regressor(LGBMRegressor(**options, n_jobs=1, verbosity=-1))
        for name, options in LIGHTGBMS.items()
    }
    return pno.backtest(methods, table, config["folds"], start=config["start"])


def draw(ours, theirs, rival, file):
    """The manual's picture."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panel, days = figure.add_subplot(), theirs.timeline.moments[theirs.periods]
    panel.plot(days, ours.gain.cumsum(), label="Auto")
    panel.plot(days, theirs.gains(rival).cumsum(), label="The best of five LightGBMs")
    panel.plot(days, theirs.gains("default").cumsum(), label="LightGBM's defaults")
    panel.axhline(0, color="black", linewidth=1)
    panel.set_ylabel("Gain over the market's forecast (€)")
    panel.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    panel.spines[["top", "right"]].set_visible(False)
    panel.grid(alpha=0.25)
    panel.legend(frameon=False)
    figure.savefig(file, dpi=120, metadata={"Software": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", choices=["ireland", "pjm"])
    parser.add_argument("path")
    parser.add_argument("--output", help="to keep the report")
    parser.add_argument("--plot", help="a PNG file for the Irish gains")
    options, extra = parser.parse_known_args()
    file = Path(__file__).parent.parent / "examples" / f"battery_{options.market}.yaml"
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(options.output or scratch), time.perf_counter()
        main(
            ["backtest", f"-c={file}", f"--data.path={options.path}", f"--output={folder}", *extra]
        )
        print(f"The command took {time.perf_counter() - start:.0f} s, after its imports.\n")
        ours = pd.read_csv(folder / "backtest.csv").query("method == 'Auto'")
    print(rivals := lightgbms(yaml.safe_load(file.read_text()), options.path))
    best = rivals.summary.objective[list(LIGHTGBMS)]
    lead = ours.objective.sum() / best.max() - 1
    print(f"Auto earns {lead:+.1%} against the best of them, {best.idxmax()}.")
    if options.plot:
        draw(ours, rivals, best.idxmax(), options.plot)
