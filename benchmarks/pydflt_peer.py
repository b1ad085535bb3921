"""Two of PyDFLT's recourse problems: its methods against ours, on the same data and splits.

PyDFLT 0.1.1 pins an old PyEPO, so its half runs in an environment of its own, PEER, and writes the
problems and data to a folder. Our half then reads them.

    PEER/bin/python benchmarks/pydflt_peer.py theirs FOLDER [METHOD ...]
    python benchmarks/pydflt_peer.py ours FOLDER [METHOD ...]
    python benchmarks/pydflt_peer.py race FOLDER PEER/bin/python

`theirs` builds PyDFLT's models in a faster way, so that all its methods run in minutes. `race`
times its best method as it is shipped, then ours. Times are CPU seconds on one thread, from the
data in memory to the test score, with the true optima and without imports or compilation.
"""

import io
import itertools
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

PROBLEMS = "cover", "knapsack"
SAMPLES = 200, 50, 150  # to train, validate and test
PATIENCE = 10  # epochs
EPOCHS = 100  # at most
LINEAR = {"predictor_kwargs": {"num_hidden_layers": 0}, "learning_rate": 0.03}
SLOWER = {"learning_rate": 0.001}  # at the registry's 0.01, SFGE's network diverges
RESIDUALS = {
    "residual_SAA": True,
    "residual_SAA_scenarios": 16,
    "predictor_str": "Sample",
    "predictor_kwargs": {"size": 256, "activation": "leaky_relu", "output_activation": "identity"},
    "to_decision_pars": "sample",
    "use_dist_at_mode": "test",
    "decision_model_kwargs": {"num_scenarios": 1},
}
SCENARIOS = {"decision_model_str": "scenario_based", "decision_model_kwargs": {"num_scenarios": 8}}
# The name in its registry, and the settings that differ from the registry's.
THEIR_METHODS = {
    "PFL": ("PFL", {}),
    "PFL-linear": ("PFL", LINEAR),
    "residual-SAA": ("PFL", RESIDUALS),
    "SFGE": ("SFGE", SLOWER),
    "SFGE-linear": ("SFGE", LINEAR),
    "SFGE-scenarios": ("SFGE", SLOWER | SCENARIOS),
    "SFGE-quadratic": ("SFGE", SLOWER | {"decision_model_str": "quadratic"}),
    "Lancer": ("Lancer", {}),
}
THEIR_BEST = "residual-SAA"
OUR_METHODS = {"Hedged-16": {"scenarios": 16, "source": "errors", "relative": True}, "Hedged": {}}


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


def quicken() -> None:
    """Give PyDFLT's models the same rows through Gurobi's matrix interface, not term by term."""
    from pydflt.abstract_models import GRBPYTwoStageModel
    from pydflt.concrete_models import TwoStageKnapsack, WeightedSetMultiCover

    def set_needs(self, needs: np.ndarray) -> None:
        chosen, unmet = self.vars_dict["select_cover"], *self.second_stage_vars_dict.values()
        self.gp_model.remove(self.gp_model.getConstrs())
        covered = self.item_cover_matrix @ chosen[:, None] + unmet
        self.gp_model.addConstr(covered >= needs.reshape(unmet.shape))

    def set_weights(self, weights: np.ndarray) -> None:
        later = self.second_stage_vars_dict
        packed = self.vars_dict["select_item"][:, None] + later["y_add"] - later["y_remove"]
        if self._capacity_constrs is not None:
            self.gp_model.remove(self._capacity_constrs)
        load = (weights.reshape(packed.shape) * packed).sum(axis=0)
        self._capacity_constrs = self.gp_model.addConstr(load <= self.capacity)

    def second_stage(self, plan: dict, *true: np.ndarray) -> dict:
        self._set_params(*true)
        ((name, variables),) = self.vars_dict.items()
        bounds = variables.LB, variables.UB
        variables.LB = variables.UB = plan[name]
        self.gp_model.optimize()
        value = self.gp_model.ObjVal
        variables.LB, variables.UB = bounds
        self.gp_model.update()
        return {"objective_value": value}

    WeightedSetMultiCover._set_params, TwoStageKnapsack._set_params = set_needs, set_weights
    GRBPYTwoStageModel.solve_second_stage = second_stage


def run_theirs(folder: Path, name: str, method: str) -> dict[str, float]:
    from pydflt.problem import Problem
    from pydflt.registries.decision_makers import make_decision_maker
    from pydflt.runner import Runner

    model, data, numbers = their_problem(name, sum(SAMPLES))
    start, tested = time.process_time(), []
    train, val = ((count + 0.1) / sum(SAMPLES) for count in SAMPLES[:2])
    problem = Problem(
        dict(data), model, train_ratio=train, val_ratio=val, time_respecting_split=True, seed=5
    )
    registered, settings = THEIR_METHODS[method]
    maker = make_decision_maker(problem, registered, seed=5, **settings)[0]
    run_epoch = maker.run_epoch

    # A second test epoch would draw its residuals from the test samples, so the first is kept.
    def recording(mode: str, **given) -> list:
        batches = run_epoch(mode=mode, **given)
        tested.extend(batches if mode == "test" else [])
        return batches

    maker.run_epoch = recording
    metrics = {"val_metrics": ["abs_regret"], "test_metrics": ["abs_regret", "objective"]}
    stopping = {"early_stop": True, "min_delta_early_stop": 0, "patience_early_stop": PATIENCE}
    runner = Runner(maker, EPOCHS, f"{folder}/runs/", seed=5, **metrics, **stopping)
    result = {"validation": float(runner.run()), "seconds": time.process_time() - start}
    for key, score in {"regret": "test/abs_regret", "objective": "test/objective"}.items():
        result[key] = float(np.hstack([np.ravel(batch[score]) for batch in tested]).mean())
    splits = {"train": problem.train_indices, "val": problem.validation_indices}
    arrays = {"x": data["features"], "y": data[model.param_to_predict_names[0]]}
    np.savez(folder / f"{name}.npz", **arrays, **splits, test=problem.test_indices, **numbers)
    return result


def theirs(folder: Path, *methods: str, quick: bool = True) -> None:
    import gurobipy
    import torch

    torch.set_num_threads(1)
    gurobipy.setParam("Threads", 1)
    if quick:
        quicken()
    folder.mkdir(parents=True, exist_ok=True)
    for name, method in itertools.product(PROBLEMS, methods or THEIR_METHODS):
        with redirect_stdout(io.StringIO()):
            result = run_theirs(folder, name, method)
        show(name, method, result)


def as_shipped(folder: Path, *methods: str) -> None:
    theirs(folder, *methods, quick=False)


def show(name: str, method: str, result: dict[str, float]) -> None:
    line = (
        "validation {validation:7.2f}  test {regret:7.2f}  value {objective:7.2f}  {seconds:.2f} s"
    )
    print(f"{name:9}{method:17}", line.format(**result), flush=True)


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


def run_ours(name: str, given: dict, **settings) -> dict[str, float]:
    import torch

    import pno_lightning as pno

    torch.set_num_threads(1)
    torch.manual_seed(0)
    start, splits = time.process_time(), {split: given[split] for split in ("train", "val", "test")}
    data = pno.Arrays(given["x"], given["y"], problem=our_problem(name, given), splits=splits)
    method = pno.fit(pno.Hedged(**settings), data, num_sanity_val_steps=0)
    scores = pno.evaluate(method, data)
    seconds = time.process_time() - start
    return scores | {"validation": method.scores["val"]["regret"], "seconds": seconds}


def ours(folder: Path, *methods: str) -> None:
    for name in PROBLEMS:
        given = dict(np.load(folder / f"{name}.npz"))
        few = given | {split: given[split][:10] for split in ("train", "val", "test")}
        run_ours(name, few, **OUR_METHODS["Hedged-16"])  # imports, and compiles the solvers
        for method in methods or OUR_METHODS:
            show(name, method, run_ours(name, given, **OUR_METHODS[method]))


def race(folder: Path, peer: str) -> None:
    subprocess.run([peer, __file__, "as_shipped", folder, THEIR_BEST], check=True)
    ours(folder, "Hedged-16")


if __name__ == "__main__":
    commands = {command.__name__: command for command in (theirs, as_shipped, ours, race)}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
