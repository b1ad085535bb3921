"""The field's data sets, the optima that are kept on disk, and the plots of decisions."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.model_selection import train_test_split

import pno_lightning as pno
from pno_lightning.data import optima
from pno_lightning.data.datasets.citations import load_cora
from pno_lightning.data.datasets.diverse_cora import load_fields
from pno_lightning.data.datasets.energy import read_instance
from pno_lightning.studies.decision_plots import plot_decision

SMALL = {"train_samples": 8, "val_samples": 2, "test_samples": 2}


def test_tours_have_the_published_costs_and_splits():
    data = pno.SyntheticTSP()
    costs = data.generate()[1]
    assert costs[0, :3].tolist() == [8.5098, 8.6382, 8.6049]
    seen, test = train_test_split(costs, test_size=1000, random_state=135)
    train, val = train_test_split(seen, test_size=100, random_state=135)
    for split, expected in {"train": train, "val": val, "test": test}.items():
        np.testing.assert_allclose(data.samples(split).labels, expected, rtol=1e-6)


def test_an_instance_file_is_read():
    problem = read_instance("360\n2\n1\n0 9 0.1 0.0\n5 6\n2\n0 2 1 4 1.5\n3 4\n1 1 0 1 2.5\n1 2\n")
    assert problem.starts.tolist() == [[0, 0, 1], [0, 0, 2], [1, 0, 0]]
    gains = problem.objective_function.gains({"prices": np.array([[1.0, 2, 3, 4]])})
    assert (-gains).tolist() == [[45, 63, 15]]
    assert (problem.usage.tolist(), problem.capacities.tolist()) == ([[3, 4], [1, 2]], [[5, 6]])


@pytest.mark.parametrize(("instance", "binaries"), [(1, 411), (2, 888), (3, 1545)])
def test_the_icon_instances_have_the_published_sizes(icon, instance, binaries):
    data = pno.ICONScheduling(instance)
    sizes = len(data.task.problem.starts), *map(len, data.splits.values())
    assert sizes == (binaries, 550, 100, 139)


def test_batteries_are_tested_on_the_last_days(icon, need_files):
    need_files("PJM")
    splits = (data := pno.ICONBattery()).task and data.splits
    assert max(splits[name].items.max() for name in ("train", "val")) < splits["test"].items.min()
    last = pno.PJMBattery().samples("test")
    assert last.labels[-1, -2:].tolist() == [31.9, 31.62]
    assert last.features[-1, 0, :24].sinh().tolist() == pytest.approx(
        last.labels[-2].tolist(), 1e-5
    )


def test_cora_s_citations_stay_within_a_field_as_published(cora):
    fields, (one, other) = load_fields(), load_cora()[1].nonzero()
    assert (fields[one] == fields[other]).mean() == pytest.approx(0.81, abs=0.005)


@pytest.fixture
def kept(monkeypatch):
    """Whether any solving was needed for some data's optima, when all count as slow."""
    monkeypatch.setenv("PNO_OPTIMA", "kept")
    monkeypatch.setattr(optima, "SLOW", 0)

    def solves(data, backend="auto"):
        data.serve(oracle := pno.Oracle(data.task.problem, backend))
        found = data.solved("train")
        expected = pno.Oracle(data.task.problem).solve(found.labels.double(), **found.known)
        assert torch.equal(found.solutions.double(), expected)
        return oracle.seconds > 0

    return solves


def routing(**changed):
    return pno.SyntheticRouting(**{"nodes": 6} | SMALL | changed)


def test_optima_are_kept_by_model_data_and_back_end(kept, capsys):
    assert [kept(routing()), kept(routing(batch_size=2))] == [True, False]
    assert "Solving the train split" in capsys.readouterr().err
    assert kept(routing(capacity=31))
    assert kept(routing(degree=2))
    assert kept(routing(), "native")


def test_a_damaged_file_is_replaced_and_an_unwritable_folder_does_no_harm(kept, monkeypatch):
    kept(routing())
    (file,) = Path("kept").iterdir()
    file.write_bytes(file.read_bytes()[:40])
    assert [kept(routing()), kept(routing())] == [True, False]
    monkeypatch.setenv("PNO_OPTIMA", str(file))
    assert [kept(routing()), kept(routing())] == [True, True]


def test_no_damage_to_a_file_gives_other_optima(kept, monkeypatch):
    oracle, right = pno.Oracle(pno.Knapsack([1, 1], 1)), torch.eye(2).bool()
    fetch = partial(
        optima.kept_if_slow, lambda: right, oracle, 2, lambda: [{"values": right * 1.0}]
    )
    fetch()
    (file,) = Path("kept").iterdir()
    whole = file.read_bytes()
    monkeypatch.setattr(optima, "SLOW", 99)
    for place in range(len(whole)):
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            file.write_bytes(damaged)
            assert torch.equal(fetch(), right)


def test_what_a_killed_run_left_is_not_read_and_counts_towards_the_limit(kept, monkeypatch):
    kept(routing())
    (file,) = Path("kept").iterdir()
    left, foreign = file.rename(file.with_name(f".{file.name}.1")), Path("kept/notes.npz")
    foreign.write_bytes(bytes(9999))
    os.utime(left, (0, 0))
    monkeypatch.setattr(optima, "MOST_BYTES", left.stat().st_size)
    assert kept(routing())
    assert set(Path("kept").iterdir()) == {file, foreign}


def test_an_edited_model_file_or_one_changed_number_is_solved_again(kept):
    def shop(model="Subject To\nshelf: 2 a + 2 b <= 3", last=2.0, **known):
        Path("shop.lp").write_text(f"Maximize\na + b\n{model}\nEnd")
        values, everything = torch.tensor([[2.0, 1], [1, 2], [1, last]]), {"train": slice(None)}
        problem = pno.ModelFile("shop.lp")
        return pno.Arrays(
            values,
            values,
            problem=problem,
            predict=problem.objective,
            known=known,
            splits=everything,
        )

    assert [kept(shop()), kept(shop())] == [True, False]
    assert kept(shop("Subject To\nshelf: 2 a + 2 b <= 3\nGenerals\na"))
    assert kept(shop(last=0.5))
    assert kept(shop(shelf=torch.tensor([3.0, 3, 3])))
    assert kept(shop(shelf=torch.tensor([3.0, 3, 4])))


def test_a_user_s_code_is_never_taken_as_unchanged(kept):
    class Own(pno.TravellingSalesman):
        pass

    data = pno.SyntheticTSP(5, **SMALL)
    data.task.problem = Own(5)
    assert kept(data)
    assert not Path("kept").exists()


def test_plots_show_the_scored_regret():
    x, shop = torch.randn(20, 2), pno.EnergyScheduling([2, 1], [1, 5], 1, [1], slots=4)
    for data in (routing(), pno.Arrays(x, torch.rand(20, 4), problem=shop)):
        method = pno.fit(pno.TwoStage(), data, max_epochs=1)
        pno.evaluate(method, data)
        figure = plot_decision(method, data, 1)
        figure.savefig("plot.png", dpi=30)
        shown = float(figure.axes[0].get_title().split()[-2])
        assert shown == pytest.approx(method.sample_results["regret"][1].item(), abs=1e-3)
    with pytest.raises(pno.InputError, match="not of Knapsack"):
        plot_decision(method, pno.SyntheticKnapsack(**SMALL))


def test_a_schedule_s_plot_marks_the_tasks_that_moved():
    shop = pno.EnergyScheduling([1, 1], 1, 1, [2], earliest=[0, 2], latest=[2, 4], slots=4)
    forecast, prices = torch.tensor([[1.0, 2, 1, 2]]), torch.tensor([[1.0, 2, 2, 1]])
    data = pno.Arrays(forecast.repeat(20, 1)[..., None], prices.repeat(20, 1), problem=shop)
    made, best = plot_decision(pno.fit(pno.Forecast(0), data), data).axes[:2]
    bars = [[(bar.get_x(), bool(bar.get_hatch())) for bar in a.patches] for a in (made, best)]
    assert bars == [[(0, False), (2, True)], [(0, False), (3, True)]]
    assert made.get_title() == "Forecast: cost 1.5, regret 0.5 (50.00%)"


def test_the_exponential_head_learns_the_mean():
    labels = torch.tensor([1.0, 2, 9], dtype=torch.float64)
    head = pno.SPOPlus(head="exponential").make_head(pno.Task(pno.Knapsack(), [1]))
    head.statistics.copy_(torch.tensor([[4.0], [3.0]]))
    output = torch.zeros(1, 1, 1, requires_grad=True)
    head.prediction_loss(output, labels[None]).sum().backward()
    assert (head(output).item(), output.grad.item()) == pytest.approx((4, 0), abs=1e-6)
