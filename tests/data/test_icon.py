from pathlib import Path

import networkx as nx
import pytest
import torch
from helpers import evaluate, fit, run

import pno_lightning as pno
from pno_lightning.data.datasets import icon_files
from pno_lightning.data.datasets.networks import load_network

FAKE = {"prices": "artificial", "size": 100}


def loaded(data):
    data.setup()
    return data


def test_real_prices(icon):
    features, prices = icon_files.load_prices()
    assert features.shape == (789 * 48, 8)
    assert features[0].tolist() == [0, 1, 44, 11, 315.31, 3388.77, 49.26, 600.71]
    assert (prices[0], (prices < 0).sum(), features[:, 7].min() > 0) == (54.32, 3, True)


def test_the_benchmark_keeps_its_own_test_days(icon):
    data = loaded(pno.ICONKnapsack("values", size="all", val_share=0))
    assert [samples.items.shape for samples in data.splits.values()] == [(552, 48), (237, 48)]
    assert data.splits["test"].items.min() == 552 * 48
    with pytest.raises(pno.InputError, match="fill only 789"):
        loaded(pno.ICONKnapsack("values", size=800))


@pytest.mark.parametrize(("name", "size"), [("USANet", (24, 43)), ("GÉANT", (40, 61))])
def test_downloaded_networks(icon, name, size):
    network = load_network(name)
    assert (len(network.names), len(network.edges)) == size


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("ABILENE", (12, 15)),
        ("pdh", (11, 34)),
        ("polska", (12, 18)),
        ("sndlib/germany50", (50, 88)),
    ],
)
def test_topohub_networks_carry_flow_between_any_ends(name, size):
    network = load_network(name)
    assert (len(network.names), len(network.edges)) == size
    for source, sink in ((0, size[0] - 1), (7, 2)):
        directed = nx.DiGraph(network.towards(source, sink))
        assert nx.has_path(directed, source, sink)
        assert directed.in_degree(source) == directed.out_degree(sink) == 0


@pytest.mark.parametrize(("network", "optimum"), [("abilene", 579.6), ("pdh", 804.3)])
def test_artificial_prices_give_the_slides_optima(network, optimum):
    data = pno.ICONVertexCover(network, prices="artificial", val_share=0, batch_size=999)
    batch = next(iter(data.train_dataloader()))
    costs = data.task.named(batch.true)["costs"]
    assert (costs * batch.solution).sum(dim=1).mean() == pytest.approx(optimum, rel=0.03)


def test_splits_are_disjoint_runs_of_half_hours():
    whole, held = (loaded(pno.ICONKnapsack(**FAKE, val_share=share)) for share in (0, 0.2))
    assert [len(samples) for samples in whole.splits.values()] == [70, 30]
    assert [len(samples) for samples in held.splits.values()] == [56, 14, 30]
    items = torch.cat([samples.items for samples in held.splits.values()])
    assert (items.diff() == 1).all()
    assert len(items.unique()) == 1000
    assert torch.equal(whole.splits["test"].known["values"], held.splits["test"].known["values"])


EDGES = [(0, 1), (1, 2), (0, 2)]


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n0 2\n",
        '"0","1"\n"1","2"\n"0","2"\n',
        "# a comment\n5\t7\t3.5\n7\t10\t1\n\n5\t10\t2",
        "\ufeffSource;Target\r\n0;1\r\n;\r\n1;2\r\n0;2\r\n",
        "My network, from A to B\n\nkm,to,from\n3,b,a\n4,c,b\n5,c,a\n",
        'source, target\n"New York, NY", b\nb, c\n"New York, NY", c\n',
    ],
)
def test_edge_lists_as_people_save_them(text):
    Path("edges.csv").write_text(text, encoding="utf-8")
    assert load_network("edges.csv").edges == EDGES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("edges.csv", b"a,b\nb,c\n", "line 1: .*header line"),
        ("edges.csv", b"source,target\n0,1\n2\n", "line 3: an edge needs"),
        ("edges.csv", b"0 1\n1 1\n", "line 2: an edge needs"),
        ("edges.csv", b"0,1,9\n,2,9\n", "line 2: expected two"),
        ("edges.csv", b"0,1\n#REF!,2\n", "line 2: expected two"),
        ("edges.csv", b"from,to\nOslo,b\nb,OSLO\n", "line 3: 'OSLO' and the earlier 'Oslo'"),
        ("edges.csv", b"", "no edges"),
        ("edges.csv", "source,target\nKöln,b".encode("cp1252"), "not UTF-8"),
        ("net.graphml", b"<graphml", "not readable GraphML"),
        ("absent.csv", None, "no network file"),
        ("abilen", None, "unknown network"),
    ],
)
def test_bad_network(name, content, message):
    if content is not None:
        Path(name).write_bytes(content)
    with pytest.raises(pno.InputError, match=message):
        load_network(name)


class Idle(pno.Correction):
    def __init__(self, factor: float = 0.0):
        self.factor = factor

    def __call__(self, plan):
        return self.factor * plan.decisions


def test_own_graph_and_correction_through_the_command_line(monkeypatch):
    nx.write_graphml(nx.Graph(["ab", "bc", "ac", "cd", "bd"]), "net.graphml")
    data = [
        "--data=ICONMaxFlow",
        "--data.network=net.graphml",
        "--data.prices=artificial",
        "--data.size=40",
    ]
    ends = ["--data.source=d", "--data.sink=a", "--data.correction=test_icon.Idle"]
    folder = fit(*data, *ends, "--model=Hedged", "--model.candidates=8").absolute()
    monkeypatch.chdir(folder)
    assert 0 < evaluate(folder)["test/quality"] < 1


def test_cover_predictions_have_a_row_for_each_vertex_and_edge():
    data = ["--data=ICONVertexCover", "--data.prices=artificial", "--data.size=20"]
    folder = fit(*data, "--model=BranchAndLearnCorrection")
    run("predict", "--ckpt_path", folder / "checkpoints/best.ckpt")
    rows = (folder / "decisions.csv").read_text().splitlines()[1:]
    assert [row.endswith(",") for row in rows] == ([False] * 12 + [True] * 15) * 6


def test_daily_samples_start_at_midnight_and_match_the_slides_optimum(need_files):
    need_files("ICON")
    data = pno.ICONVertexCover("abilene", daily=True, val_share=0)
    scores = pno.evaluate(pno.fit(pno.Regressor(), data), data)
    assert scores["optimum"] == pytest.approx(275, rel=0.1)
    assert data.split_identity() != pno.ICONVertexCover("abilene", val_share=0).split_identity()
