"""Large tables, two processes, memory, start-up and one day's decision:

`python benchmarks/scale.py`. POSIX only.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def child(*args):
    """Each measurement has a process of its own, so that its peak memory is its own."""
    return subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, check=True
    ).stdout


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def write_table(path, rows):
    import numpy as np
    import pandas as pd

    rng, rows = np.random.default_rng(0), int(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 9)).round(4)).add_prefix("x")
    frame["region"] = rng.choice(["north", "south", "east", "west"], rows)
    frame["day"], frame["sku"] = divmod(rng.permutation(rows), 20)
    frame["kg"], frame["truck_kg"] = rng.integers(1, 20, rows), 40 + frame.day % 30
    frame.assign(profit=(10 + 3 * frame.x0 + rng.normal(size=rows)).round(2)).to_csv(
        path, index=False
    )


def train_on_table(path):
    from workloads import quiet_trainer

    import pno_lightning as pno

    known = {"weights": "kg", "capacity": "truck_kg"}
    table = pno.Table(
        path,
        problem=pno.Knapsack(),
        instance="day",
        item="sku",
        predict={"values": "profit"},
        known=known,
    )
    method, times = pno.SPOPlus(), [time.perf_counter()]
    for stage in (table.setup, lambda: quiet_trainer(max_epochs=1).fit(method, table)):
        stage()
        times.append(time.perf_counter())
    print(
        f"load {times[1] - times[0]:.2f} s, epoch {times[2] - times[1]:.2f} s,",
        f"peak {peak_megabytes():.0f} MB",
    )


def tables():
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            child(__file__, "write_table", path := Path(folder, "table.csv"), rows)
            print(f"{rows:,} rows:", child(__file__, "train_on_table", path).strip())


def wide():
    """Loading as the columns grow, and `Regressor`'s memory on many categories."""
    import numpy as np
    import pandas as pd

    import pno_lightning as pno

    rng = np.random.default_rng(0)

    def table_of(features, folder):
        rows, path = len(features), Path(folder, "table.csv")
        frame = pd.DataFrame(features).add_prefix("x")
        frame.assign(day=np.arange(rows) // 10, profit=rng.random(rows)).to_csv(path, index=False)
        settings = {"instance": "day", "predict": {"values": "profit"}}
        return pno.Table(path, problem=pno.Knapsack(capacity=3), **settings)

    with tempfile.TemporaryDirectory() as folder:
        for columns in (10, 500, 1000, 2000):  # the first does the imports
            table = table_of(rng.random((200, columns)).round(3), folder)
            start = time.perf_counter()
            table.setup()
            print(f"200 rows of {columns:,} columns: {time.perf_counter() - start:.2f} s")
        words = np.array(
            [f"kind {chr(97 + n // 10)}{chr(97 + n % 10)}" for n in range(100)], object
        )
        pno.fit(pno.Regressor(), table_of(rng.choice(words, (200_000, 10)), folder))
    print(f"Regressor on 200,000 rows with ten text columns: peak {peak_megabytes():.0f} MB")


def train_on_ranks(processes):
    import torch
    from training import epoch_seconds

    import pno_lightning as pno

    torch.set_num_threads(1)
    count = int(processes)
    data = pno.SyntheticKnapsack(train_samples=2048, batch_size=128 // count)
    strategy = {"devices": count, "strategy": "ddp" if count > 1 else "auto"}
    method = pno.SPOPlus(backend="gurobi", threads=1)
    seconds = epoch_seconds(method, data, 3, **strategy)
    if method.trainer.is_global_zero:
        print(seconds)


def ranks():
    one, two = (float(child(__file__, "train_on_ranks", count)) for count in (1, 2))
    print(f"A Gurobi-bound epoch: {one:.2f} s on one process, {two:.2f} s on two: {one / two:.2f}×")


def solve_many(backend):
    """Resident memory after 10,000 solves and after 110,000, with per-sample constraints."""
    import torch

    import pno_lightning as pno

    oracle, sizes = pno.Oracle(pno.Knapsack(), backend), []
    for calls in (20, 200):
        for call in range(calls):
            values, capacity = torch.rand(500, 6), torch.randint(1, 5, [500])
            if call % 10 == 0:
                oracle.solve(values, weights=1 + torch.rand(500, 6), capacity=capacity)
            elif call % 2:
                oracle.solve(values, capacity=capacity)
            else:
                oracle.solve_regularized(
                    values.requires_grad_(), 0.1, capacity=capacity
                ).sum().backward()
        sizes.append(peak_megabytes())
    print(
        f"{backend}: peak {sizes[0]:.0f} MB after 10,000 solves,",
        f"{sizes[1]:.0f} MB after 100,000 more",
    )


def memory():
    for backend in ("native", "gurobi", "highs"):
        print(child(__file__, "solve_many", backend).strip())


def start_up():
    commands = {
        "import lightning.pytorch": ["-c", "import lightning.pytorch"],
        "pno --help": ["-m", "pno_lightning", "--help"],
        "pno fit --print_config": [
            "-m",
            "pno_lightning",
            "fit",
            "--data=MNISTKnapsack",
            "--model=SPOPlus",
            "--print_config",
        ],
    }
    for name, command in commands.items():
        print(f"{name}: {median_seconds(*command):.2f} s")


def median_seconds(*command):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        child(*command)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def train_battery(folder, slots):
    """A battery that buys and sells at one price a slot, fitted on 20 days."""
    import gurobipy as gp
    import numpy as np
    import pandas as pd

    import pno_lightning as pno

    slots, rng = int(slots), np.random.default_rng(0)
    model = gp.Model(env=gp.Env(params={"OutputFlag": 0}))
    sell = model.addVars(slots, lb=-1, ub=1, name="sell")
    for slot in range(slots):
        sold = gp.quicksum(sell[earlier] for earlier in range(slot + 1))
        model.addConstr(sold <= 0)
        model.addConstr(sold >= -4)
    model.ModelSense = gp.GRB.MAXIMIZE
    model.write(f"{folder}/battery.lp")
    rows = pd.DataFrame({"forecast": rng.normal(50, 20, 21 * slots).round(2)})
    rows["day"], rows["slot"] = divmod(np.arange(len(rows)), slots)
    rows["price"] = (rows.forecast + rng.normal(0, 5, len(rows))).round(2)
    rows[rows.day < 20].to_csv(f"{folder}/history.csv", index=False)
    rows[rows.day == 20].drop(columns="price").to_csv(f"{folder}/tomorrow.csv", index=False)
    table = pno.Table(
        f"{folder}/history.csv",
        problem=pno.ModelFile(f"{folder}/battery.lp", predict="sell"),
        instance="day",
        item="slot",
        predict={"values": "price"},
    )
    pno.fit(pno.SPOPlus(), table, max_epochs=1, accelerator="cpu", default_root_dir=folder)


def one_day():
    """`pno predict` from a checkpoint that holds a big model, beside the imports alone."""
    imports = median_seconds("-c", "import pno_lightning.cli.commands, pandas")
    print(f"imports: {imports:.2f} s")
    for slots in (48, 96):
        with tempfile.TemporaryDirectory() as folder:
            child(__file__, "train_battery", folder, slots)
            options = (
                f"--ckpt_path={folder}/checkpoints/best.ckpt",
                f"--data.path={folder}/tomorrow.csv",
            )
            seconds = median_seconds("-m", "pno_lightning", "predict", *options)
        print(f"pno predict, one day of {slots} slots: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", nargs="?", help="tables, wide, ranks, memory, start_up or one_day; by default all"
    )
    parser.add_argument("args", nargs="*", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        globals()[options.part](*options.args)
    else:  # a child starts from its parent's peak memory, so this process must stay small
        for part in ("tables", "wide", "ranks", "memory", "start_up", "one_day"):
            print(child(__file__, part), end="", flush=True)
