"""PyEPO's test regret on the splits of configs/studies/field.yaml, for the table in docs/field.md.

A linear model trains for ten epochs in a plain loop, with PyEPO's loss, data set and solver model.
Its scaling, its rates and its choice of epoch are those of our linear models in the study.
"""

import argparse
import contextlib
import io
import logging

import gurobipy as gp
import pyepo
import torch
from field import scheduling_model, tour_model
from pyepo.data.dataset import optDataLoader, optDataset, optDatasetConstrs

import pno_lightning as pno

EPOCHS, VALIDATED_EVERY = 10, 5


class Linear(torch.nn.Module):
    """From standardised features to the variables' costs, which `as_costs` gets from the values."""

    def __init__(self, features, values, as_costs):
        super().__init__()
        self.layer = torch.nn.Linear(features.shape[2], values.shape[1] // features.shape[1])
        deviation, mean = torch.std_mean(features.flatten(0, 1), dim=0)
        self.feature_scale = torch.where(deviation > 0, deviation, 1.0), mean
        self.value_scale, self.as_costs = torch.std_mean(values), as_costs

    def forward(self, features):
        outputs = self.layer((features - self.feature_scale[1]) / self.feature_scale[0])
        return self.as_costs(self.value_scale[1] + self.value_scale[0] * outputs.flatten(1))


def arrays(data, split):
    index = torch.arange(len(samples := data.samples(split)))
    return samples.features_of(index).float(), samples.labels_of(index).float()


def regret_after_training(data, model, loss, rates, as_costs=lambda v: v, dataset=optDataset):
    """`loss` takes the predicted costs and the rest of a batch of `dataset`."""

    def loader(split, kind=optDataset):
        features, values = arrays(data, split)
        with contextlib.redirect_stderr(io.StringIO()):
            solved = kind(model, features, as_costs(values))
        return optDataLoader(solved, batch_size=data.batch_size, shuffle=split == "train")

    train, val = loader("train", dataset), loader("val")
    network, validated = Linear(*arrays(data, "train"), as_costs), []
    optimizer, (first, last) = torch.optim.Adam(network.parameters()), rates
    for epoch in range(EPOCHS):
        optimizer.param_groups[0]["lr"] = first * (last / first) ** (epoch / (EPOCHS - 1))
        for features, *rest in train:
            optimizer.zero_grad()
            loss(network(features), *rest).backward()
            optimizer.step()
        if (epoch + 1) % VALIDATED_EVERY == 0:
            weights = {name: value.clone() for name, value in network.state_dict().items()}
            validated.append((pyepo.metric.regret(network, model, val), weights))
    network.load_state_dict(min(validated, key=lambda each: each[0])[1])
    return pyepo.metric.regret(network, model, loader("test"))


def spo_plus_on_schedules(instance, seed):
    data = pno.ICONScheduling(instance, seed=seed)
    problem = data.task.problem
    model = scheduling_model(problem)
    for name in ("Presolve", "Heuristics", "Cuts"):  # the same optima, several times sooner
        model._model.setParam(name, 0)
    energy = pno.Oracle(problem).reader.linear.matrices["prices"].toarray().T
    energy, loss = torch.tensor(energy).float(), pyepo.func.SPOPlus(model)
    return regret_after_training(data, model, loss, (0.1, 0.003), lambda prices: prices @ energy)


def cave_on_tours(nodes, seed):
    data = pno.SyntheticTSP(nodes, seed=seed)
    model = tour_model(data.task.problem)
    cave = pyepo.func.CaVE(model)

    def loss(predicted, costs, optima, objectives, normals):
        return cave(predicted, normals)

    return regret_after_training(data, model, loss, (0.05, 0.005), dataset=optDatasetConstrs)


CASES = {
    "SPO+, scheduling 1": lambda seed: spo_plus_on_schedules(1, seed),
    "SPO+, scheduling 3": lambda seed: spo_plus_on_schedules(3, seed),
    "CaVE+, TSP-20": lambda seed: cave_on_tours(20, seed),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    options = parser.parse_args()
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    gp.setParam("OutputFlag", 0)
    gp.setParam("Threads", 1)
    for name, train in CASES.items():
        if options.only not in name:
            continue
        regrets = []
        for seed in options.seeds:
            torch.manual_seed(seed)
            regrets.append(train(seed))
            print(f"{name}, seed {seed}: {regrets[-1]:.3%}", flush=True)
        print(f"{name}, mean: {sum(regrets) / len(regrets):.3%}")


if __name__ == "__main__":
    main()
