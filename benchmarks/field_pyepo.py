"""The test regret of PyEPO's SPO+ on the scheduling splits of configs/studies/field.yaml.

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
from field import scheduling_model
from pyepo.data.dataset import optDataLoader, optDataset

import pno_lightning as pno

EPOCHS, VALIDATED_EVERY = 10, 5
FIRST_RATE, LAST_RATE = 0.1, 0.003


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


def regret_after_training(data, model, as_costs):
    def loader(split):
        features, values = arrays(data, split)
        with contextlib.redirect_stderr(io.StringIO()):
            solved = optDataset(model, features, as_costs(values))
        return optDataLoader(solved, batch_size=data.batch_size, shuffle=split == "train")

    train, val = loader("train"), loader("val")
    network, validated = Linear(*arrays(data, "train"), as_costs), []
    optimizer, loss = torch.optim.Adam(network.parameters()), pyepo.func.SPOPlus(model)
    for epoch in range(EPOCHS):
        done = epoch / (EPOCHS - 1)
        optimizer.param_groups[0]["lr"] = FIRST_RATE * (LAST_RATE / FIRST_RATE) ** done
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
    energy = torch.tensor(energy).float()
    return regret_after_training(data, model, lambda prices: prices @ energy)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=[1, 3])
    parser.add_argument("--seeds", type=int, nargs="+", default=[42, 43, 44])
    options = parser.parse_args()
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    gp.setParam("OutputFlag", 0)
    gp.setParam("Threads", 1)
    for instance in options.instances:
        name, regrets = f"Instance {instance}", []
        for seed in options.seeds:
            torch.manual_seed(seed)
            regrets.append(spo_plus_on_schedules(instance, seed))
            print(f"{name}, seed {seed}: {regrets[-1]:.3%}", flush=True)
        print(f"{name}, mean: {sum(regrets) / len(regrets):.3%}")


if __name__ == "__main__":
    main()
