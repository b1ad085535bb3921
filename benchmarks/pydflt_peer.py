"""Two of PyDFLT's recourse problems: its methods against ours, on the same data and splits.

PyDFLT 0.1.1 pins an old PyEPO, so its half runs in an environment of its own, and writes the
problems, data and its results to a folder. Our half then reads them.

    PEER/bin/python benchmarks/pydflt_peer.py theirs FOLDER [EPOCHS [SAMPLES [METHOD ...]]]
    python benchmarks/pydflt_peer.py ours FOLDER

Times are from the data in memory to the test score, with the true optima and without imports.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

THEIR_METHODS = ["PFL", "SFGE", "Lancer"]


def their_problem(name: str, samples: int) -> tuple:
    from pydflt.generate_data_functions.generate_data_two_stage_knapsack import (
        gen_data_two_stage_knapsack,
    )
    from pydflt.registries.data import get_data
    from pydflt.registries.models import make_model

    if name == "cover":
        model = make_model("WSMC_Silvestri2024")[0]
        data = get_data("wsmc", num_data=samples, num_items=model.num_items)[0]
        fees = model.penalty * model.max_cover_costs
        return (
            model,
            data,
            {"costs": model.cover_costs, "covers": model.item_cover_matrix, "fees": fees},
        )
    model = make_model("knapsack_2_stage")[0]
    data = gen_data_two_stage_knapsack(5, samples, 5, model.num_decisions, 1, 6, 0.5)
    factors = [model.penalty_add, -model.penalty_remove]
    return model, data, {"values": model.values, "capacity": model.capacity, "factors": factors}


def theirs(folder: Path, epochs: str = "20", samples: str = "1000", *methods: str) -> None:
    from pydflt.problem import Problem
    from pydflt.registries.decision_makers import make_decision_maker
    from pydflt.runner import Runner

    folder.mkdir(parents=True, exist_ok=True)
    for name in ("cover", "knapsack"):
        results = {}
        for method in methods or THEIR_METHODS:
            model, data, numbers = their_problem(name, int(samples))
            start = time.perf_counter()
            problem = Problem(dict(data), model, time_respecting_split=True, seed=5, verbose=False)
            maker = make_decision_maker(problem, method, seed=5)[0]
            runs = str(folder / "runs") + "/"
            Runner(maker, int(epochs), runs, seed=5, verbose=False).run()
            seconds = time.perf_counter() - start
            scores = maker.run_epoch(mode="test", epoch_num=0, metrics=["abs_regret", "objective"])
            results[method] = {"seconds": seconds} | {
                key.split("/")[-1]: float(np.hstack([np.ravel(s[key]) for s in scores]).mean())
                for key in scores[0]
            }
            print(name, method, results[method], flush=True)
            (folder / f"{name}.json").write_text(json.dumps(results))
            splits = {"train": problem.train_indices, "val": problem.validation_indices}
            true = data[model.param_to_predict_names[0]]
            arrays = {"x": data["features"], "y": true, "test": problem.test_indices}
            np.savez(folder / f"{name}.npz", **arrays, **splits, **numbers)


def our_problem(name: str, given: dict):
    import pno_lightning as pno

    count = given["y"].shape[1]
    each, items = np.eye(count), np.arange(count)
    if name == "cover":
        return pno.ParametricProblem(
            np.hstack([given["covers"], each]),
            sense="min",
            relations=">=",
            integer=True,
            known=np.r_[given["costs"], given["fees"]],
            parameters={"need": {"shape": [count], "rhs": [items, items, np.ones(count)]}},
            recourse=len(given["costs"]) + items,
        )
    # The variables are the chosen, the added and the removed items. The first row is the capacity.
    entering = [np.arange(3 * count), np.tile(items, 3), np.repeat([1.0, 1.0, -1.0], count)]
    return pno.ParametricProblem(
        np.vstack([np.zeros(3 * count), np.kron([[-1, 0, 1], [1, 1, 0]], each)]),
        np.r_[given["capacity"], np.repeat([0, 1], count)],
        sense="max",
        upper=1,
        integer=True,
        known=np.outer([1, *given["factors"]], given["values"]).ravel(),
        parameters={"weights": {"shape": [count], "matrix": entering}},
        recourse=np.arange(count, 3 * count),
    )


def ours(folder: Path) -> None:
    import torch

    import pno_lightning as pno

    for name in sorted(path.stem for path in folder.glob("*.npz")):
        given = dict(np.load(folder / f"{name}.npz"))
        splits = {split: given[split] for split in ("train", "val", "test")}
        results = json.loads((folder / f"{name}.json").read_text())
        methods = {
            "Hedged": (lambda: pno.Hedged(scenarios=50, source="errors", relative=True), 1),
            "RecourseGradient": (lambda: pno.RecourseGradient(learning_rate=0.01, pairs=1), 5),
        }
        for label, (make, epochs) in methods.items():
            torch.manual_seed(0)
            start = time.perf_counter()
            data = pno.Arrays(
                given["x"], given["y"], problem=our_problem(name, given), splits=splits
            )
            method = pno.fit(make(), data, max_epochs=epochs, num_sanity_val_steps=0)
            scores = pno.evaluate(method, data)
            results[label] = {
                "seconds": time.perf_counter() - start,
                "abs_regret": scores["regret"],
                "objective": scores["objective"],
            }
        for label, own in results.items():
            regret, objective, seconds = (own[k] for k in ("abs_regret", "objective", "seconds"))
            print(f"{name:9}{label:17} regret {regret:.3f}, value {objective:.2f}, {seconds:.1f} s")


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("theirs", "ours"):
        sys.exit(__doc__)
    {"theirs": theirs, "ours": ours}[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
