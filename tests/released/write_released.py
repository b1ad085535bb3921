"""Write `format1/`: checkpoints, a run folder, and what the code that wrote them got from them.

The files are a record of commit 9141a46, so never write them again with later code. To add a case:

    git worktree add ../released 9141a46
    PYTHONPATH=../released python tests/released/write_released.py ../released NEW_FOLDER

The one edit to what that code saves is that paths are made relative to the folder.
"""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import observations
import pandas as pd
import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint

import pno_lightning as pno
from pno_lightning.cli import main

DAYS = 20
ORDERS = {
    "instance": "day",
    "item": "sku",
    "predict": {"values": "profit"},
    "known": {"weights": "kg", "capacity": "truck_kg"},
}
TOMORROW = {
    "orders": "orders_tomorrow.csv",
    "orders_forest": "orders_tomorrow.csv",
    "model_file": "sales_tomorrow.csv",
    "linear_problem": "sales_tomorrow.csv",
    "function": "sales_tomorrow.csv",
    "roads": "roads_tomorrow.csv",
}


def write_tables():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2025-01-01", periods=DAYS + 1)

    def write(name, target, columns):
        frame = pd.DataFrame(columns)
        is_last = frame.day == frame.day.iloc[-1]
        frame[~is_last].to_csv(f"{name}.csv", index=False)
        frame[is_last].drop(columns=target).to_csv(f"{name}_tomorrow.csv", index=False)

    def days(sizes):
        return dates.strftime("%Y-%m-%d").repeat(sizes)

    def noisy(forecast):
        return (forecast * rng.lognormal(0, 0.4, len(forecast))).round(2)

    sizes = rng.integers(4, 8, DAYS + 1)
    rows = sizes.sum()
    forecast = rng.uniform(10, 60, rows).round(2)
    placed = dates.repeat(sizes) - pd.to_timedelta(rng.integers(60, 9000, rows), "min")
    orders = {
        "day": days(sizes),
        "sku": [f"{number:03}" for size in sizes for number in range(size)],
        "forecast": forecast,
        "rating": np.where(rng.random(rows) < 0.2, np.nan, rng.uniform(1, 5, rows).round(1)),
        "region": rng.choice(["North", "south", "Süd-Ost"], rows),
        "depot": rng.choice([7, 12, 30], rows),
        "placed": placed.strftime("%Y-%m-%d %H:%M"),
        "kg": rng.integers(5, 25, rows),
        "truck_kg": rng.choice([30, 45], DAYS + 1).repeat(sizes),
    }
    write("orders", "profit", orders | {"profit": noisy(forecast)})

    forecast = rng.uniform(2, 12, 3 * (DAYS + 1)).round(2)
    sales = {
        "day": days(3),
        "product": ["bread", "cake", "rolls"] * (DAYS + 1),
        "forecast": forecast,
        "oven_hours": rng.integers(6, 13, DAYS + 1).repeat(3),
    }
    write("sales", "margin", sales | {"margin": noisy(forecast)})

    start, end = zip(*["ab", "ac", "bc", "bd", "cd", "ce", "de"] * (DAYS + 1), strict=True)
    forecast = rng.uniform(5, 30, len(start)).round(2)
    roads = {"day": days(7), "from": start, "to": end, "forecast": forecast}
    write("roads", "minutes", roads | {"minutes": noisy(forecast)})


def cases():
    """Each name's method and data."""

    def small(kind, *args, dropout=0.0, **settings):
        predictor = pno.MLP(hidden=[4], dropout=dropout)
        return kind(*args, predictor=predictor, learning_rate=0.02, **settings)

    counts = {"train_samples": 24, "val_samples": 6, "test_samples": 6, "batch_size": 8}
    grid = partial(pno.SyntheticShortestPath, 3, 3, **counts)
    knapsack = partial(pno.SyntheticKnapsack, 8, 2, 15, **counts)
    images = {"source": "digits", "noise": 30, "max_samples": 30, "batch_size": 8}
    digits = partial(pno.MNISTKnapsack, 6, 2, **images)
    pairs = partial(pno.MNISTMatching, 3, 3, **images)
    icon = {"prices": "artificial", "size": 16, "batch_size": 4}
    weights = partial(pno.ICONKnapsack, items=6, capacity=300, penalty_share=0.2, **icon)
    flow = partial(pno.ICONMaxFlow, "polska", **icon)
    cover = partial(pno.ICONVertexCover, "abilene", **icon)
    orders = partial(pno.Table, "orders.csv", problem=pno.Knapsack(), categorical=["depot"])
    sales = partial(
        pno.Table, "sales.csv", instance="day", item="product", predict={"values": "margin"}
    )
    bakery = pno.LinearProblem(
        matrix=[[2, 3, 1, -1]],
        rhs=[10],
        sense="max",
        upper=[4, 4, 4, 3],
        integer=[True, True, True, False],
        predicted=[0, 1, 2],
        known=[0, 0, 0, -4],
        constant=5,
        variable_names=["bread", "cake", "rolls", "overtime"],
        constraint_names=["oven"],
    )
    oven = {"known": {"oven": "oven_hours"}}
    roads = pno.Table(
        "roads.csv",
        problem=pno.ShortestPath(source="a", sink="e"),
        instance="day",
        item=["from", "to"],
        predict={"costs": "minutes"},
    )
    cnn = pno.CNN(channels=[2], hidden=[4])
    return {
        "two_stage": (small(pno.TwoStage), digits()),
        "spo_plus": (small(pno.SPOPlus, final_learning_rate=0.005, dropout=0.1), knapsack()),
        "mid_epoch": (small(pno.SPOPlus, pretrain_epochs=1, weight_decay=0.1), grid()),
        "qptl": (small(pno.QPTL, gamma=2.0, final_gamma=0.5), knapsack()),
        "gumbel": (small(pno.QPTL, head="gumbel", final_tau=0.5), pairs()),
        "concatenated": (small(pno.SPOPlus, head="sigmoid"), pairs(concatenated=True)),
        "perturbed": (small(pno.PerturbedOptimizer, draws=4), grid()),
        "imle": (small(pno.IMLE, draws=3), knapsack()),
        "blackbox": (small(pno.Blackbox), grid()),
        "cached": (small(pno.SPOPlus, solve_ratio=0.4, pool_size=12), knapsack()),
        "ranking": (small(pno.ListwiseRanking), grid()),
        "mimo": (pno.MIMODeepSets(hidden=[4], learning_rate=0.02), digits()),
        "cnn": (pno.SPOPlus(predictor=cnn, learning_rate=0.02), digits()),
        "module": (
            pno.SPOPlus(predictor=torch.nn.Linear(4, 1), learning_rate=0.2),
            cover(plain=True),
        ),
        "score_function": (small(pno.ScoreFunction, pairs=4), weights()),
        "branch_and_learn": (pno.BranchAndLearn(), cover()),
        "correction_weights": (pno.BranchAndLearnCorrection(), weights(size=60)),
        "correction_flow": (pno.BranchAndLearnCorrection(), flow(correction="scale")),
        "linear": (pno.Regressor("linear"), flow(path_fee=2.0)),
        "forest": (pno.Regressor("forest", {"n_estimators": 3, "max_depth": 5}), cover()),
        "hedged": (pno.Hedged(kind="linear", scenarios=8, candidates=6), weights()),
        "orders": (small(pno.SPOPlus), orders(**ORDERS)),
        "orders_forest": (pno.Regressor("forest", {"n_estimators": 4}), orders(**ORDERS)),
        "model_file": (
            small(pno.SPOPlus),
            sales(problem=pno.ModelFile("bakery.lp", predict="bake"), **oven),
        ),
        "linear_problem": (small(pno.FenchelYoung, draws=2), sales(problem=bakery, **oven)),
        "function": (small(pno.SPOPlus), sales(**observations.given_again("function")[1])),
        "roads": (small(pno.TwoStage), roads),
    }


class Stop(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        trainer.should_stop = True


def write_checkpoint(name, method, data):
    steps = ModelCheckpoint("checkpoints", "step", every_n_train_steps=2)
    callbacks, file = ([steps], "step") if name == "mid_epoch" else ([], "last")
    trainer = Trainer(
        max_epochs=observations.EPOCHS, callbacks=[Stop(), *callbacks], **observations.QUIET
    )
    trainer.fit(method, data)
    Path(f"checkpoints/{file}.ckpt").replace(f"{name}.ckpt")
    shutil.rmtree("checkpoints")


def write_run_folder():
    """One run, and what the released commands made of it."""
    quiet = ["--trainer.enable_progress_bar=false", "--trainer.accelerator=cpu"]
    data = {"path": "orders.csv", "problem": {"class_path": "Knapsack"}, **ORDERS}
    model = {"predictor": {"class_path": "MLP", "init_args": {"hidden": [4]}}, "gamma": 20.0}
    config = {
        "data": {"class_path": "Table", "init_args": data},
        "model": {"class_path": "QPTL", "init_args": model | {"learning_rate": 0.02}},
        "trainer": {"max_epochs": 2, "gradient_clip_val": 0.5},
    }
    main(["fit", "-c", json.dumps(config), "--then_test=true", *quiet])
    first, second = Path("runs/Table-QPTL-1"), Path("runs/Table-QPTL-2")
    best, last = (f"--ckpt_path={first}/checkpoints/{name}.ckpt" for name in ("best", "last"))
    main(["predict", best, "--data.path=orders_tomorrow.csv", *quiet])
    main(["fit", last, "--trainer.max_epochs=4", *quiet])
    resumed = observations.tomorrow(f"{second}/checkpoints/last", "orders_tomorrow.csv")
    shutil.rmtree(second)
    return resumed


def relative(value):
    if isinstance(value, str):
        return value.replace(f"{Path.cwd()}{os.sep}", "")
    if type(value) is dict:
        return {relative(key): relative(each) for key, each in value.items()}
    return type(value)(map(relative, value)) if type(value) in (list, tuple) else value


def write_manual(release):
    pages = [release / "README.md", *sorted(release.glob("docs/*.md"))]
    examples = [
        f"## {page.name}\n\n{block}\n"
        for page in pages
        for block in re.findall(r"```python\n.*?```", page.read_text("utf-8"), re.DOTALL)
    ]
    Path("manual.txt").write_text("\n".join(examples), "utf-8")


def write_all(release, folder):
    assert Path(pno.__file__).is_relative_to(release), f"{pno.__file__} is not the released code"
    folder.mkdir()
    os.chdir(folder)
    shutil.copy(release / "examples" / "bakery.lp", ".")
    write_manual(release)
    write_tables()
    torch.manual_seed(0)
    chosen = cases()
    for name, (method, data) in chosen.items():
        torch.manual_seed(0)
        write_checkpoint(name, method, data)
    expected = {"run": write_run_folder(), "stored": {}, "resumed": {}, "tomorrow": {}}
    for path in Path().rglob("*.ckpt"):
        torch.save(relative(torch.load(path, weights_only=True)), path)
    for path in Path("runs").glob("*/*.*"):
        path.write_text(relative(path.read_text("utf-8")), "utf-8")
    for name in chosen:
        expected["stored"][name] = observations.as_stored(name)
        expected["resumed"][name] = observations.resumed(name)
    for name, rows in TOMORROW.items():
        expected["tomorrow"][name] = {"rows": rows, **observations.tomorrow(name, rows)}
    shortened = json.loads(
        json.dumps(expected), parse_float=lambda text: float(f"{float(text):.9g}")
    )
    Path("expected.json").write_text(json.dumps(shortened) + "\n")


if __name__ == "__main__":
    write_all(*(Path(argument).resolve() for argument in sys.argv[1:]))
