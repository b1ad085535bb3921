import os

import pytest
import torch
from torchvision.datasets import MNIST

import pno_lightning as pno
from pno_lightning.data.digits import MNIST_FILES
from pno_lightning.data.folder import data_folder

os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Each test has its own folder and seed, and downloads nothing."""
    monkeypatch.setenv("PNO_DATA", str(data_folder().absolute()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(MNIST, "mirrors", [])
    torch.manual_seed(0)


@pytest.fixture
def gurobi():
    try:
        pno.Oracle(pno.Knapsack([1], 1), "gurobi").solve([[1]])
    except pno.LicenceError as error:
        pytest.skip(str(error))


def _backend(request):
    if request.param == "gurobi":
        request.getfixturevalue("gurobi")
    return request.param


@pytest.fixture(params=["native", "gurobi", "highs"])
def backend(request):
    return _backend(request)


@pytest.fixture(params=["gurobi", "highs"])
def solver(request):
    return _backend(request)


@pytest.fixture
def mnist():
    if not all((data_folder() / "MNIST" / "raw" / name).exists() for name in MNIST_FILES):
        pytest.skip("MNIST is not in PNO_DATA")
