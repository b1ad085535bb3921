"""A fitted method can be called freely, and trains as before when it is fitted again."""

import pytest
import torch
from lightning.pytorch import Callback
from torch import nn

import pno_lightning as pno

pytestmark = pytest.mark.filterwarnings("ignore:Found .* in eval mode")
X = torch.rand(40, 3, generator=torch.Generator().manual_seed(0))


def network():
    frozen = nn.Dropout(0.1).eval()
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), frozen, nn.Linear(8, 4))


class Modes(Callback):
    def on_train_batch_start(self, trainer, method, *_):
        self.seen = [layer.training for layer in method.predictor.module]


def fit(method, **settings):
    data = pno.Arrays(X, X @ torch.ones(3, 4).tril(), problem=pno.Knapsack([1] * 4, capacity=2))
    pno.fit(method, data, max_epochs=1, callbacks=(modes := Modes()), **settings)
    assert modes.seen == [True, True, True, False, True]
    return method


def test_calls_change_nothing_and_training_gets_its_modes_back():
    own = network()
    fitted = fit(pno.SPOPlus(predictor=own), default_root_dir="run")
    loaded = pno.Method.load_from_checkpoint("run/checkpoints/best.ckpt", predictor=network())
    first = fitted(X)
    fit(pno.SPOPlus(predictor=own))
    for method in (fitted, loaded):
        method(100 * X)
        assert torch.equal(method(X), first)
        fit(method)
