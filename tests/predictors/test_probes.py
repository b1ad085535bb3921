"""A ready-made module that is passed again must be the network that was trained."""

import pytest
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging
from torch import nn

import pno_lightning as pno

BEST = "run/checkpoints/best.ckpt"


class Net(nn.Module):
    def __init__(self, activation=torch.tanh, scale=5.0, noise=0.0):
        super().__init__()
        self.first = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.2))
        self.last, self.activation, self.scale, self.noise = (
            nn.Linear(8, 4),
            activation,
            scale,
            noise,
        )

    def forward(self, x):
        outputs = self.scale * self.last(self.activation(self.first(x)))
        return outputs + self.noise * torch.randn_like(outputs)


class Picky(Net):
    def forward(self, x):
        assert (x >= 0).all()
        return super().forward(x)


def fitted(network, **settings):
    x = torch.rand(40, 3, generator=torch.Generator().manual_seed(0))
    data = pno.Arrays(x, x @ torch.ones(3, 4).tril(), problem=pno.Knapsack([1] * 4, capacity=2))
    method = pno.SPOPlus(predictor=network, learning_rate=0.05)
    return pno.fit(method, data, max_epochs=2, default_root_dir="run", **settings), x


@pytest.mark.parametrize("callbacks", [[], [EMAWeightAveraging(decay=0.5)]])
def test_only_the_same_network_takes_the_weights(callbacks):
    method, x = fitted(Net(), callbacks=callbacks)
    loaded = pno.Method.load_from_checkpoint(BEST, predictor=Net())
    assert torch.equal(loaded.decide(x), method.decide(x))
    for other in (Net(activation=torch.relu), Net(scale=10.0)):
        with pytest.raises(pno.CheckpointError, match="fit this Net, but it computes something"):
            pno.Method.load_from_checkpoint(BEST, predictor=other)


@pytest.mark.parametrize("make", [lambda: Net(noise=1.0), Picky])
def test_a_network_that_cannot_be_probed_still_loads(make):
    method, _ = fitted(make())
    loaded = pno.Method.load_from_checkpoint(BEST, predictor=make())
    assert torch.equal(loaded.predictor.module.last.weight, method.predictor.module.last.weight)


def test_probing_draws_none_of_the_training_random_numbers():
    networks = Net(), Net()
    networks[1].load_state_dict(networks[0].state_dict())
    for network, saves in zip(networks, (True, False), strict=True):
        torch.manual_seed(0)
        fitted(network, enable_checkpointing=saves)
    assert torch.equal(networks[0].last.weight, networks[1].last.weight)


class Shrinking(Net):
    def forward(self, x):
        return self.last(torch.relu(self.first(x / self.scale)))


def test_a_constant_that_suits_large_features_is_checked_too():
    fitted(Shrinking(scale=5000.0))
    pno.Method.load_from_checkpoint(BEST, predictor=Shrinking(scale=5000.0))
    with pytest.raises(pno.CheckpointError, match="computes something"):
        pno.Method.load_from_checkpoint(BEST, predictor=Shrinking(scale=4900.0))


def test_outputs_that_rounding_would_move_are_not_kept():
    fitted(Net(activation=torch.sin))
    kept = torch.load(BEST, weights_only=True)["pno_lightning"]["probe"]
    assert "outputs" in kept and "outputs_1e5" not in kept
