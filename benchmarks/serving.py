"""One warm decision for the Irish battery, from a loaded checkpoint, on one thread.

python benchmarks/serving.py PATH/electricity.csv
"""

import itertools
import logging
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import pandas as pd
import torch

import pno_lightning as pno

DAY = 48
FEATURES = ["PeriodOfDay", "ForecastWindProduction", "SystemLoadEA", "SMPEA"]


def loaded(method, table):
    with tempfile.TemporaryDirectory() as folder:
        pno.fit(method, table, max_epochs=1, default_root_dir=folder)
        return pno.Method.load_from_checkpoint(Path(folder, "checkpoints", "best.ckpt"))


def report(name, method, rows, **settings):
    battery, columns = pno.Battery(DAY, 2, 0.5, 0.5, start=0), {"prices": "SMPEP2"}
    table = pno.Table(
        rows, problem=battery, time="DateTime", predict=columns, features=FEATURES, **settings
    )
    method, span = loaded(method, table), DAY * (8 if settings else 1)
    days = itertools.cycle([rows[end - span : end] for end in range(len(rows), 60 * DAY, -DAY)])
    encoded = table.samples("test").features_of(torch.arange(1))
    jobs = {
        "raw columns": lambda: pno.predict(method, next(days)),
        "encoded features": lambda: method.decide(encoded),
    }
    for source, job in jobs.items():
        seconds = statistics.median(timeit.repeat(job, number=1, repeat=200))
        print(f"{name}, from {source}: {1000 * seconds:.2f} ms")


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.INFO)
    history = pd.read_csv(sys.argv[1], na_values="?", nrows=120 * DAY)
    report("SPOPlus", pno.SPOPlus(), history)
    report("SPOPlus with lags", pno.SPOPlus(), history, lags={"SMPEP2": [2, 7]})
    report("Auto", pno.Auto(), history)
