"""What a table prints, and how its errors name a setting."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import pno_lightning as pno
from pno_lightning.cli import messages
from pno_lightning.data.table import loading
from pno_lightning.data.table.module import SETTINGS
from pno_lightning.errors import InputError

ROLES = {"instance": "day", "predict": {"values": "profit"}}


def rows(features=1):
    numbers = np.random.default_rng(0).random((60, features + 1))
    names = ["profit", *(f"x{place}" for place in range(features))]
    return pd.DataFrame(numbers, columns=names).assign(day=np.arange(60) // 3)


@pytest.fixture
def said(monkeypatch):
    lines = []
    loading._announce_features.cache_clear()
    monkeypatch.setattr(loading, "announce", lines.append)
    return lines


def test_features_are_named_briefly_and_once(said):
    for features in (50, 50, 2):
        table = pno.Table(rows(features), problem=pno.Knapsack(capacity=1), **ROLES)
        pno.fit(pno.Regressor(), table)
    assert len(said) == 2
    assert said[0].endswith("x18, x19 and 30 more.") and said[1] == "Features: x0, x1."


def test_a_backtest_says_each_thing_once(said):
    fruit = rows().assign(fruit=["apple", "fig", "pear"] * 20)
    table = pno.Table(fruit, problem=pno.Knapsack([1, 2, 1], capacity=2), item="fruit", **ROLES)
    pno.backtest({"linear": pno.Regressor()}, table, folds=2)
    assert len(said) == 2 and "apple, fig, pear" in said[1]


def test_a_setting_is_spelled_for_python_or_for_the_command_line(capsys):
    gappy = rows().assign(profit=lambda frame: frame.profit.mask(frame.index == 4))
    table = pno.Table(gappy, problem=pno.Knapsack(capacity=1), **ROLES)
    with pytest.raises(InputError, match='with `incomplete="drop"`'):
        table.setup()
    with pytest.raises(SystemExit), messages.short_errors():
        table.setup()
    assert "with --data.incomplete drop" in capsys.readouterr().err


def test_every_suggested_setting_has_an_option():
    source = "".join(p.read_text("utf-8") for p in (ROOT / "pno_lightning/data/table").glob("*.py"))
    keywords = re.findall(r"`\w+=[^`]*`", source)
    assert len(keywords) > 10 and "--data." not in source
    for keyword in keywords:
        option = re.fullmatch(r'--data\.(\w+)( [^"A-Z]+)?', messages._with_options(keyword))
        assert option and option[1] in SETTINGS, keyword
