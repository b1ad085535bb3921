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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("market", choices=["ireland", "pjm"])
    parser.add_argument("path")
    parser.add_argument("--output", help="to keep the report")
    options, extra = parser.parse_known_args()
    file = Path(__file__).parent.parent / "examples" / f"battery_{options.market}.yaml"
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(options.output or scratch), time.perf_counter()
        main(
            ["backtest", f"-c={file}", f"--data.path={options.path}", f"--output={folder}", *extra]
        )
        print(f"The command took {time.perf_counter() - start:.0f} s, after its imports.\n")
        earned = pd.read_csv(folder / "backtest.csv").query("method == 'Auto'").objective.sum()
    print(rivals := lightgbms(yaml.safe_load(file.read_text()), options.path))
    best = rivals.summary.objective[list(LIGHTGBMS)]
    print(f"Auto earns {earned / best.max() - 1:+.1%} against the best of them, {best.idxmax()}.")
