import functools
import http.server
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import pno_lightning as pno
from pno_lightning.data.datasets import downloads
from pno_lightning.data.datasets.downloads import data_folder

# Two test workers inherit this. Idle threads that spin would take each other's cores.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
os.environ["PNO_OPTIMA"] = "off"
os.environ["WANDB_MODE"] = "offline"
os.environ["WANDB_ERROR_REPORTING"] = "false"
# Other processes then run this checkout and share its compiled kernels, not an installed copy's.
os.environ["PYTHONPATH"] = os.pathsep.join(
    map(str, [Path(__file__).parents[1], Path(__file__).parent])
)
# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Each test has its own folder and seed, and downloads nothing."""
    monkeypatch.setenv("PNO_DATA", str(data_folder().absolute()))
    monkeypatch.chdir(tmp_path)
    nowhere = {name: s._replace(address="no-mirror:") for name, s in downloads.SOURCES.items()}
    monkeypatch.setattr(downloads, "SOURCES", nowhere)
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
def need_files():
    """Skips the test unless PNO_DATA has the files whose names start with these."""

    def need(*starts):
        for name in downloads.SOURCES:
            if name.startswith(starts) and not (data_folder() / name).exists():
                pytest.skip(f"{name} is not in PNO_DATA")

    return need


@pytest.fixture
def mnist(need_files):
    need_files("MNIST")


@pytest.fixture
def cora(need_files):
    pytest.importorskip("pymetis")
    need_files("Cora")


@pytest.fixture
def icon(need_files):
    need_files("ICON", "graphs")


@pytest.fixture
def small_cora(monkeypatch):
    """1,100 generated papers in place of cora. Linked papers share words."""
    pytest.importorskip("pymetis")
    rng = np.random.default_rng(0)
    words = rng.random((1100, 120)) < 0.03
    citing = np.arange(1100).repeat(2)
    cited = (citing + rng.integers(1, 40, 2200)) % 1100
    for _ in range(2):
        shared = rng.integers(0, 120, 2200)
        words[citing, shared] = words[cited, shared] = True
    links = np.zeros((1100, 1100), bool)
    links[citing, cited] = links[cited, citing] = True
    monkeypatch.setattr("pno_lightning.data.datasets.cora.download", lambda _: None)
    monkeypatch.setattr(
        "pno_lightning.data.datasets.cora.load_cora", lambda: (words.astype("f4"), links)
    )
    fields = np.arange(1100) // 30 % 7
    monkeypatch.setattr("pno_lightning.data.datasets.diverse_cora.load_fields", lambda: fields)
    return words, links


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder and its address on loopback, with PNO_DATA moved to an empty folder."""
    served = tmp_path / "served"
    served.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PNO_DATA", str(tmp_path / "data"))
        yield served, f"http://127.0.0.1:{running.server_port}"
        running.shutdown()
