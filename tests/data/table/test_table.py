"""A user's table: how it is laid out, split, encoded and decided."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, evaluate, fit, orders, run, table, trainer

import pno_lightning as pno
from pno_lightning.data.datasets.downloads import data_folder

CONFIG = ["-c", ROOT / "examples" / "orders.yaml", "--trainer.max_epochs=2"]


def fitted(data, method=None, **options):
    method = method or pno.Regressor()
    trainer(**options).fit(method, data)
    return method


def test_decisions_are_each_days_best_by_brute_force():
    frame = orders(30).assign(profit=lambda f: 3 * f.forecast)
    method = fitted(table(frame))
    decided = pno.predict(method, frame.sample(frac=1, random_state=0).drop(columns="profit"))
    np.testing.assert_allclose(decided.prediction, 3 * decided.forecast, rtol=1e-5)
    for _, day in decided.groupby("day"):
        subsets = (np.arange(2 ** len(day))[:, None] >> np.arange(len(day))) & 1
        fitting = subsets[subsets @ day.kg <= day.truck_kg.iloc[0]]
        assert day.decision @ day.kg <= day.truck_kg.iloc[0]
        assert day.decision @ day.forecast == pytest.approx((fitting @ day.forecast).max())


@pytest.mark.parametrize("split_by", ["order", "random"])
def test_the_order_of_rows_changes_nothing(split_by):
    frame = orders()
    tables = [table(f, split_by=split_by) for f in (frame, frame.sample(frac=1, random_state=1))]
    for split in ("train", "val", "test"):
        first, second = (next(iter(type(t.val_dataloader())(t, split, 99))) for t in tables)
        assert all(torch.equal(a, b) for a, b in zip(first[:5], second[:5], strict=True))


def days_of(data, split):
    return {data.sample_name(split, i).split()[3] for i in range(len(data.samples(split)))}


def test_the_last_days_are_held_out():
    frame = orders(20)
    days, data = sorted(set(frame.day)), table(frame[::-1])
    assert (days_of(data, "val"), days_of(data, "test")) == (set(days[12:16]), set(days[16:]))


def test_a_split_column_without_validation_rows_gives_up_training_rows():
    frame = orders(20)
    days = sorted(set(frame.day))
    data = table(frame.assign(part=np.where(frame.day < days[5], "Test", "TRAIN")), split="part")
    assert (days_of(data, "test"), days_of(data, "val")) == (set(days[:5]), set(days[17:]))


def test_features_are_learned_from_training_rows_alone():
    frame = orders(20)
    frame.loc[0, "forecast"] = np.nan
    training = frame.day < sorted(set(frame.day))[12]
    changed = frame.copy()
    changed.loc[~training, ["forecast", "region"]] = 1e6, "west"
    learned = [data.setup() or data.learned["features"] for data in (table(frame), table(changed))]
    assert learned[0] == learned[1]
    assert learned[0][0]["median"] == frame.forecast[training].median()
    assert learned[0][0]["gaps"]


def test_dates_and_large_numbers_are_usable_features():
    frame = orders(60).assign(when=lambda f: pd.Timestamp("2025-01-01") + f.kg * pd.Timedelta("1D"))
    frame["profit"] = 50 * (frame.when.dt.day_of_week == 2) + frame.forecast
    frame["forecast"] += 1e12
    method = fitted(table(frame, features=["when", "forecast"]))
    spelled = frame.assign(when=frame.when.dt.strftime("%d %b %Y"))
    np.testing.assert_allclose(pno.predict(method, spelled).prediction, frame.profit, atol=0.01)


@pytest.mark.parametrize("split_by", ["order", "random"])
def test_another_file_is_scored_without_the_training_instances(split_by):
    frame = orders(40)
    early = frame[frame.day < sorted(set(frame.day))[20]]
    first = table(early, split_by=split_by)
    method, later = fitted(first), table(frame.assign(region="north"), split_by=split_by)
    trainer().test(method, later, verbose=False)
    assert days_of(later, "test") == set(frame.day) - days_of(first, "train") - days_of(
        first, "val"
    )
    assert later.learned == first.learned


FAULTS = {
    "gap": ({"profit": "?"}, r"h.csv, row 5, column 'profit'.*missing.*incomplete=.drop"),
    "text": ({"kg": "12 kg"}, r"row 5, column 'kg'.*'12 kg' is not a finite number"),
    "infinite": ({"profit": "inf"}, r"row 5, column 'profit'.*not a finite number"),
    "typo": ({"forecast": "4o"}, r"row 5, column 'forecast'.*categorical"),
    "capacity": ({"truck_kg": "1"}, r"row 5, column 'truck_kg'.*'1' differs.*row 2"),
    "repeat": ({"sku": "000"}, r"row 5, column 'sku'.*'000' is repeated in day 2025-01-01.*row 2"),
    "no item": ({"sku": ""}, r"row 5, column 'sku'.*empty"),
    "no day": ({"day": ""}, r"row 5, column 'day'.*empty"),
    "bad day": ({"day": "2025-13-01"}, r"row 5, column 'day'.*no date"),
    "total": ({"day": "Total"}, r"row 5, column 'day'.*totals"),
}


@pytest.mark.parametrize(("change", "message"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_cell_is_named(change, message):
    frame = orders().astype(str)
    frame.loc[3, list(change)] = list(change.values())
    frame.to_csv("h.csv", index=False)
    with pytest.raises(pno.InputError, match=message):
        table("h.csv").setup()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"predict": {"values": "proft"}}, "no column 'proft'. Did you mean 'profit'"),
        ({"predict": {"value": "profit"}}, "Did you mean 'values'"),
        ({"known": {"weights": "kg"}}, "needs capacity"),
        ({"features": ["Profit"]}, "can't be a feature"),
        ({"features": []}, "no usable feature"),
        ({"split": "region"}, "row 2, column 'region'.*no split"),
        ({"test_share": 0.8}, "add up"),
        ({"instance": "truck_kg", "item": None}, "too few"),
        ({"encoding": "klingon"}, "unknown encoding"),
    ],
)
def test_a_faulty_setting_is_named(settings, message):
    orders().to_csv("h.csv", index=False)
    with pytest.raises(pno.InputError, match=message):
        table("h.csv", **settings).setup()


def test_very_uneven_instances_are_refused_before_padding():
    frame = pd.DataFrame({"day": np.arange(40_000).clip(max=20_000), "x": 1.0, "profit": 1.0})
    with pytest.raises(pno.InputError, match="padded"):
        table(frame, item=None, known=None, problem=pno.Knapsack(capacity=1)).setup()


def test_an_infeasible_instance_is_named_as_the_user_knows_it():
    frame = orders()
    method = fitted(table(frame))
    frame.loc[frame.day == "2025-01-03", "truck_kg"] = -1
    message = rf"day 2025-01-03 \(from row {frame.truck_kg.idxmin()}\): infeasible"
    with pytest.raises(pno.InfeasibleError, match=message):
        fitted(table(frame), pno.SPOPlus())
    with pytest.raises(pno.InfeasibleError, match=message):
        pno.predict(method, frame)


def graph_rows(edges, drop=0.0):
    rng = np.random.default_rng(0)
    rows = [
        (day, *edge)
        for day in range(25)
        for edge in edges
        if edge == edges[0] or rng.random() >= drop
    ]
    frame = pd.DataFrame(rows, columns=["day", "u", "v"]).assign(x=rng.uniform(1, 9, len(rows)))
    return frame.assign(y=frame.x).sample(frac=1, random_state=0)


ROADS = [("A", "D"), ("A", "B"), ("B", "D"), ("A", "C"), ("C", "D"), ("B", "C"), ("C", "B")]


def best_value(kind, day):
    import networkx

    graph = networkx.from_pandas_edgelist(day, "u", "v", "y", networkx.DiGraph)
    if kind is pno.ShortestPath:
        return networkx.shortest_path_length(graph, "A", "D", "y")
    if kind is pno.MaxFlow:
        return networkx.maximum_flow_value(graph, "A", "D", "y")
    sides = networkx.from_pandas_edgelist(day.assign(v=day.v.str.lower()), "u", "v", "y")
    return sum(sides.edges[edge]["y"] for edge in networkx.max_weight_matching(sides, weight="y"))


@pytest.mark.parametrize(
    ("problem", "parameter"),
    [
        (pno.ShortestPath(source="A", sink="D"), "costs"),
        (pno.ShortestPath(ROADS, "A", "D"), "costs"),
        (pno.MaxFlow(source="A", sink="D"), "capacities"),
        (pno.BipartiteMatching(), "values"),
    ],
)
def test_graph_problems_with_missing_edges_match_networkx(problem, parameter):
    frame = graph_rows(ROADS, drop=0.2)
    data = pno.Table(
        frame, problem=problem, instance="day", item=["u", "v"], predict={parameter: "y"}
    )
    fitted(data, enable_checkpointing=True)
    decided = pno.predict(next(Path().rglob("best.ckpt")), frame)
    for _, day in decided.groupby("day"):
        value = day.decision @ (day.u == "A" if parameter == "capacities" else day.y)
        assert value == pytest.approx(best_value(type(problem), day), rel=1e-5)


def test_a_cover_has_rows_for_vertices_and_for_edges():
    edges = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "d")]
    frame = graph_rows([*(edge[::-1] for edge in edges), *((vertex, "") for vertex in "abcd")])
    settings = {"problem": pno.VertexCover(edges), "instance": "day", "item": ["u", "v"]}
    settings["predict"] = {"costs": "y", "edge_values": "y"}
    decided = pno.predict(fitted(pno.Table(frame, **settings)), frame)
    for _, day in decided.groupby("day"):
        chosen, roads = set(day.u[day.decision == 1]), day[day.v != ""].sort_values("y")
        assert (roads.u.isin(chosen) | roads.v.isin(chosen)).iloc[1:].all()
        assert roads.decision.isna().all()
        np.testing.assert_allclose(roads.prediction_edge_values, roads.y, rtol=1e-5)
    with pytest.raises(pno.InputError, match="day 3 has no row for the item d,"):
        pno.Table(frame.query("not (day == 3 and u == 'd' and v == '')"), **settings).setup()
    with pytest.raises(pno.InputError, match=r"no item 'dd c'. Did you mean 'd c'"):
        pno.Table(
            frame.replace({"u": {"d": "dd"}}).query("v != '' or u != 'dd'"), **settings
        ).setup()


def test_fixed_weights_never_meet_the_wrong_items():
    fruit = ["pear", "apple", "fig"]
    frame = graph_rows([(name, "") for name in fruit]).sort_index()
    settings = {"instance": "day", "item": "u", "predict": {"values": "y"}, "features": ["x"]}
    settings["problem"] = pno.Knapsack([1, 9, 9], 5)
    with pytest.raises(pno.InputError, match="item_order"):
        pno.Table(frame, **settings).setup()
    decided = pno.predict(fitted(pno.Table(frame, **settings, item_order=fruit)), frame[::-1])
    assert set(decided.u[decided.decision == 1]) == {"pear"}


def test_several_rows_of_weights():
    frame = orders().assign(m3=lambda f: 25 - f.kg, truck_m3=30)
    known = {"weights": ["kg", "m3"], "capacity": ["truck_kg", "truck_m3"]}
    loaded = pno.predict(fitted(table(frame, known=known)), frame).query("decision == 1")
    days = loaded.groupby("day")
    assert days.m3.sum().max() == 30
    assert (days.kg.sum() <= days.truck_kg.first()).all()


@pytest.mark.parametrize(
    "kind", [pno.TwoStage, pno.ScoreFunction, pno.BranchAndLearnCorrection, pno.Hedged]
)
@pytest.mark.parametrize("both", [False, True])
def test_predicted_weights_in_instances_of_any_size(kind, both):
    frame = orders(30).assign(size=lambda f: f.kg * 2.0)
    predict = {"weights": "kg"} | ({"values": "profit"} if both else {})
    known = {"capacity": "truck_kg"} | ({} if both else {"values": "profit"})
    method = fitted(table(frame, predict=predict, known=known), kind(), max_epochs=5)
    assert method.scores["val"]["quality"] > 0.7
    decided = pno.predict(method, frame.drop(columns="kg"))
    planned = decided["prediction_weights" if both else "prediction"] * decided.decision
    assert (planned.groupby(frame.day).sum() <= frame.groupby("day").truck_kg.first() + 1e-6).all()


@pytest.fixture
def checkpoint():
    orders().to_csv("history.csv", index=False)
    folder = fit(*CONFIG, "--model=SPOPlus")
    assert evaluate(folder)["test/quality"] > 0.5
    Path("history.csv").unlink()
    return folder / "checkpoints" / "best.ckpt"


def test_predict_keeps_the_rows_and_disarms_formulas(checkpoint):
    rows = [
        ["day", "sku", "forecast", "region", "kg", "truck_kg", "=note"],
        ["x", "007", "50,5", "north", "10", "15", "=1+1"],
        ["y", "1e3", "", "north", "10", "15", "-2,5"],
        ["x", "@7", "12,0", "South", "10", "15", 'a;"b"\nc'],
    ]
    with Path("tomorrow.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Orders"], *rows])
    command = "predict", "--ckpt_path", checkpoint, "--data.path=tomorrow.csv"
    run(*command, "--output=out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = list(csv.reader(file, delimiter=";"))
    rows[0][6], rows[1][6], rows[3][1] = "'=note", "'=1+1", "'@7"
    assert [row[:7] for row in written] == rows
    assert [row[8] for row in written] == ["decision", "1", "1", "0"]
    assert "," in written[1][7]
    run(*command, "--output=out.parquet")
    assert pd.read_parquet("out.parquet").sku.tolist() == ["007", "1e3", "@7"]


def test_predict_never_replaces_its_input(checkpoint, capsys):
    orders(2).to_csv("tomorrow.csv", index=False)
    Path("link.csv").symlink_to("tomorrow.csv")
    before = Path("tomorrow.csv").read_bytes()
    with pytest.raises(SystemExit):
        run("predict", "--ckpt_path", checkpoint, "--data.path=tomorrow.csv", "--output=link.csv")
    assert "the input itself" in capsys.readouterr().err
    assert Path("tomorrow.csv").read_bytes() == before
    with pytest.raises(pno.InputError, match="'Decision', which the result adds"):
        pno.predict(checkpoint, orders(2).assign(Decision=1))


def test_a_run_on_a_dataframe_predicts_from_the_command_line():
    frame = orders()
    method = fitted(table(frame), pno.SPOPlus(), enable_checkpointing=True)
    frame.to_parquet("new.parquet")
    last = next(Path().rglob("last.ckpt"))
    run("predict", "--ckpt_path", last, "--data.path=new.parquet", "--output=out.csv")
    assert pd.read_csv("out.csv").decision.tolist() == pno.predict(method, frame).decision.tolist()


def test_electricity_as_published(icon, capsys):
    path = data_folder() / "ICON" / "electricity.csv"
    options = "-c", ROOT / "examples" / "electricity.yaml", f"--data.path={path}"
    with pytest.raises(SystemExit):
        fit(*options, "--data.incomplete=error")
    assert "24770, 24771 (Year 2013, Month 3, Day 31)" in capsys.readouterr().err
    folder = fit(*options, "--trainer.max_epochs=3")
    scores = evaluate(folder)
    assert scores["test/quality"] > 0.85 > scores["random/quality"]
    run("predict", "--ckpt_path", folder / "checkpoints" / "best.ckpt")
    decided = pd.read_csv(folder / "decisions.csv", dtype={"SMPEP2": str})
    days = decided.groupby(["Year", "Month", "Day"]).decision
    assert set(days.size()) == {46, 48}
    assert set(days.sum()) == {10}
    assert decided.DateTime.tolist() == pd.read_csv(path, usecols=[0]).DateTime.tolist()


def test_reference_knapsack_trains_branch_and_learn():
    path = Path(os.environ.get("PNO_REFERENCE", "absent")) / "knapsack.csv"
    if not path.exists():
        pytest.skip("PNO_REFERENCE doesn't hold the authors' tables")
    problem = {"class_path": "Knapsack", "init_args": {"capacity": 100, "penalty_share": 0.1}}
    settings = {"path": str(path), "problem": problem, "instance": "instance", "item": "item"}
    settings |= {"predict": {"weights": "weight"}, "known": {"values": "value"}, "split": "split"}
    data = json.dumps({"class_path": "Table", "init_args": settings | {"val_share": 0}})
    regrets = {}
    for model in ("Regressor", "BranchAndLearnCorrection"):
        folder = fit(f"--data={data}", f"--model={model}", "--then_test=true")
        scores = json.loads((folder / "test.json").read_text())
        assert scores["test/optimum"] == pytest.approx(169.7549, abs=1e-4)
        regrets[model] = scores["test/regret"]
    assert regrets["Regressor"] == pytest.approx(33.4474, abs=1e-4)
    assert pd.read_csv(folder / "metrics.csv")["train/loss"].min() < 13.5
