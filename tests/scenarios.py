"""Runs that the tests of resuming and of several processes share. As a script, one rank of them."""

import os
import sys
from functools import partial
from pathlib import Path

import torch
from helpers import GRADIENT_METHODS, Synthetic, Tensors, orders, table, trainer

import pno_lightning as pno

DIGITS = partial(pno.MNISTKnapsack, source="digits", noise=50, max_samples=81)
GRID = partial(pno.SyntheticShortestPath, train_samples=49, val_samples=1, test_samples=21)
FEATURES = torch.randn(29, 4, generator=torch.Generator().manual_seed(0))
ROSTER = partial(pno.SyntheticRoster, days=1, train_samples=17, val_samples=1, test_samples=3)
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
    "neighbours": (partial(pno.SPOPlus, neighbours=3), GRID),
    "HiGHS": (partial(pno.SPOPlus, backend="highs"), GRID),
    "table": (pno.SPOPlus, partial(table, orders(29))),
    "two-stage flow": (pno.TwoStage, partial(Synthetic, "scale", 17)),
    "forest": (
        partial(pno.Regressor, "forest", {"n_estimators": 3}),
        partial(Synthetic, "cover", 9),
    ),
    "Boosted": (
        partial(pno.Boosted, "fenchel_young", rounds=3),
        partial(Synthetic, "values", 9),
    ),
    "arrays": (
        partial(pno.SPOPlus, optimizer=partial(torch.optim.SGD, momentum=0.5)),
        partial(pno.Arrays, FEATURES, FEATURES.flip(1).exp(), problem=pno.Knapsack([1] * 4, 2)),
    ),
    "Auto": (pno.Auto, partial(Synthetic, "values", 9)),
    "Forecast": (partial(pno.Forecast, 0), partial(Synthetic, "values", 9)),
    "Hedged": (pno.Hedged, partial(Synthetic, "weights", 9)),
    "Hedged roster": (partial(pno.Hedged, 6, source="mixed"), ROSTER),
    "B&L-C roster": (pno.BranchAndLearnCorrection, partial(ROSTER, features=1)),
    "B&L": (pno.BranchAndLearn, partial(Synthetic, "cover", 9)),
    "B&L-C": (pno.BranchAndLearnCorrection, partial(Synthetic, "weights", 21)),
    "B&L-C flow": (pno.BranchAndLearnCorrection, partial(Synthetic, "scale", 9)),
    "B&L-C one sample": (pno.BranchAndLearnCorrection, partial(Synthetic, "reroute", 1)),
}
NOISY = {
    "Gumbel": (partial(pno.QPTL, head="gumbel", final_tau=0.2), DIGITS),
    "dropout": (lambda: pno.SPOPlus(predictor=pno.MLP(dropout=0.3)), DIGITS),
    "recourse": (pno.RecourseGradient, ROSTER),
    "own rivals": (pno.ListwiseRanking, Tensors),
}
for kind in GRADIENT_METHODS:
    draws = issubclass(
        kind, pno.PerturbedOptimizer | pno.IMLE | pno.ScoreFunction | pno.RecourseGradient
    )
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


def resume_and_fail():
    together = {"devices": 2, "strategy": "ddp"}
    first = trainer(max_epochs=1, **together)
    first.fit(*built("dropout", 2))
    first.save_checkpoint("stopped.ckpt")
    results = {"cores": os.cpu_count()}
    for name, seed, checkpoint in [("unbroken", 0, None), ("resumed", 1, "stopped.ckpt")]:
        method, data = built("dropout", 2, seed)
        trainer(max_epochs=3, **together).fit(method, data, ckpt_path=checkpoint)
        results[name], results["threads"] = weights(method), torch.get_num_threads()
    faults = [(pno.SPOPlus, 1), (pno.SPOPlus, 3), (pno.SPOPlus, 6), (pno.Contrastive, 3)]
    faults.append((pno.BranchAndLearn, 5))
    return results | {"errors": [failure(*fault, **together) for fault in faults]}


def as_one_node():
    results, together = {}, {"num_nodes": 2, "strategy": "ddp", "accelerator": "cpu"}
    for name in ["SPO+ digits", "B&L-C"]:
        method, data = built(name, 2)
        pno.fit(method, data, max_epochs=3, default_root_dir=name, **together)
        method.trainer.test(method, data, verbose=False)
        results[name] = weights(method), method.scores["test"]
    torch.save(results, Path(f"rank{torch.distributed.get_rank()}.pt"))


if __name__ == "__main__":
    if sys.argv[1] == "spawn":
        method, data = built("SPO+ digits", 2)
        pno.fit(method, data, max_epochs=3, accelerator="cpu", devices=2, strategy="ddp_spawn")
        features = torch.rand(3, 10, 8, 8)
        torch.save((weights(method), method.scores, method.decide(features)), "spawned.pt")
    else:
        as_one_node()
