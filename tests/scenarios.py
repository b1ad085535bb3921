"""Runs that the tests of resuming and of several processes share. As a script, one rank of them."""

import sys
from functools import partial
from pathlib import Path

import torch
from helpers import GRADIENT_METHODS, Synthetic, Tensors, orders, table, trainer

import pno_lightning as pno

DIGITS = partial(pno.MNISTKnapsack, source="digits", noise=50, max_samples=81)
GRID = partial(pno.SyntheticShortestPath, train_samples=49, val_samples=1, test_samples=21)
SMALL_CNN = {"channels": [3], "hidden": [8]}

# Each is a method and its data, where the last step has one sample for two processes.
DETERMINISTIC = {
    "SPO+ digits": (pno.SPOPlus, DIGITS),
    "CNN": (lambda: pno.TwoStage(predictor=pno.CNN(**SMALL_CNN)), DIGITS),
    "schedules": (
        partial(pno.QPTL, final_gamma=0.2, final_learning_rate=1e-4, pretrain_epochs=1),
        Tensors,
    ),
    "rebalanced": (partial(pno.TwoStage, rebalance="up"), DIGITS),
    "fresh samples": (pno.SPOPlus, partial(DIGITS, fresh_samples=33)),
    "cached": (partial(pno.SPOPlus, solve_ratio=0.4, pool_size=12), GRID),
    "HiGHS": (partial(pno.SPOPlus, backend="highs"), GRID),
    "table": (pno.SPOPlus, partial(table, orders(29))),
    "two-stage flow": (pno.TwoStage, partial(Synthetic, "scale", 17)),
    "forest": (
        partial(pno.Regressor, "forest", {"n_estimators": 3}),
        partial(Synthetic, "cover", 9),
    ),
    "Hedged": (pno.Hedged, partial(Synthetic, "weights", 9)),
    "B&L": (pno.BranchAndLearn, partial(Synthetic, "cover", 9)),
    "B&L-C": (pno.BranchAndLearnCorrection, partial(Synthetic, "weights", 21)),
    "B&L-C flow": (pno.BranchAndLearnCorrection, partial(Synthetic, "scale", 9)),
    "B&L-C one sample": (pno.BranchAndLearnCorrection, partial(Synthetic, "reroute", 1)),
}
NOISY = {
    "Gumbel": (partial(pno.QPTL, head="gumbel", final_tau=0.2), DIGITS),
    "dropout": (lambda: pno.SPOPlus(predictor=pno.MLP(dropout=0.3)), DIGITS),
    "own rivals": (pno.ListwiseRanking, Tensors),
}
for kind in GRADIENT_METHODS:
    draws = issubclass(kind, pno.PerturbedOptimizer | pno.IMLE | pno.ScoreFunction)
    (NOISY if draws else DETERMINISTIC)[kind.__name__] = kind, GRID
SCENARIOS = DETERMINISTIC | NOISY


def built(name, processes=1, seed=0):
    torch.manual_seed(seed)
    method, data = SCENARIOS[name]
    return method(), data(batch_size=16 // processes, eval_batch_size=4)


def weights(method):
    state = dict(method.state_dict())
    return state | state.pop("_extra_state", {})


class Failing(pno.Knapsack):
    def solve(self, gains, mask, parameters):
        self.calls = getattr(self, "calls", 0) + 1
        if torch.distributed.get_rank() == 1 and self.calls == self.fatal_call:
            raise pno.SolverError(0, "it broke on the second process.")
        return super().solve(gains, mask, parameters)


def failure(kind, call, **options):
    data = Synthetic("values", 9, batch_size=2, eval_batch_size=2)
    data.setup()
    data.task.problem = Failing([2, 3, 1, 4, 2, 3], 7)
    data.task.problem.fatal_call = call
    try:
        trainer(num_sanity_val_steps=0, **options).fit(kind(), data)
    except pno.SolverError as error:
        return str(error)


def as_one_rank(nodes):
    results, together = {}, {"devices": 2 // nodes, "num_nodes": nodes, "strategy": "ddp"}
    for name in SCENARIOS if nodes == 1 else ["SPO+ digits", "B&L-C"]:
        method, data = built(name, 2)
        run = trainer(max_epochs=3, enable_checkpointing=True, default_root_dir=name, **together)
        run.fit(method, data)
        run.save_checkpoint(f"{name}.ckpt")
        run.test(method, data, verbose=False)
        run.predict(method, data)
        results[name] = weights(method), method.scores["test"], method.sample_results
    if nodes == 1:
        first = trainer(max_epochs=1, **together)
        first.fit(*built("dropout", 2))
        first.save_checkpoint("stopped.ckpt")
        method, data = built("dropout", 2, seed=1)
        trainer(max_epochs=3, **together).fit(method, data, ckpt_path="stopped.ckpt")
        results["resumed"], results["threads"] = weights(method), torch.get_num_threads()
        faults = [(pno.SPOPlus, 1), (pno.SPOPlus, 3), (pno.SPOPlus, 6), (pno.Contrastive, 3)]
        faults.append((pno.BranchAndLearn, 5))
        results["errors"] = [failure(*fault, **together) for fault in faults]
    torch.save(results, Path(f"rank{torch.distributed.get_rank()}.pt"))


if __name__ == "__main__":
    if sys.argv[1] == "spawn":
        method, data = built("SPO+ digits", 2)
        trainer(max_epochs=3, devices=2, strategy="ddp_spawn").fit(method, data)
        features = torch.rand(3, 10, 8, 8)
        torch.save((weights(method), method.scores, method.decide(features)), "spawned.pt")
    else:
        as_one_rank(int(sys.argv[1]))
