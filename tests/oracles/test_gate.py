"""The check that every decision passes, in any unit and beside huge numbers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import pno_lightning as pno


def continuous(matrix, rhs, **options):
    return pno.Formulation.from_matrix(matrix, rhs, **{"upper": np.inf, "integer": False} | options)


def test_the_verdict_is_the_same_in_any_unit():
    rng = np.random.default_rng(0)
    for _ in range(100):
        matrix, point = rng.normal(size=(4, 6)), rng.random(6) * (np.arange(6) > 0)
        rows, units = 10.0 ** rng.integers(-12, 13, 4), 10.0 ** rng.integers(-12, 13, 6)
        f = continuous(matrix * rows[:, None] * units, matrix @ point * rows, equal=True)
        points = point + np.array([[0], [1e-14], [-1e-14], [1e-4]]) * rng.random(6)
        assert f.admits(points / units).tolist() == [True, True, True, False]


@pytest.mark.parametrize("huge", [1e9, 1e15, 1e20, 1e100])
def test_a_huge_number_loosens_nothing(huge):
    f = continuous([[1, 1, huge], [1, 0, 0]], [4, huge], upper=huge)
    assert f.admits([[3, 1, 0], [3, 1.0001, 0], [-1e-4, 1, 0]]).tolist() == [True, False, False]


def test_a_big_m_switches_off_exactly():
    f = continuous([[1, 1e12]], [1e12], integer=[False, True])
    assert f.admits([[0, 1], [1e-3, 1], [5, 0], [0, 0.5]]).tolist() == [True, False, True, False]


def test_dust_passes_along_rows_but_a_small_leak_does_not():
    balances = [[0, 0, 0, 1], [0, 0, 1, -1], [1, -1, -1, 0]]
    f = continuous(balances, 0, equal=True)
    assert f.admits([[1, 1, 1e-16, 1e-16], [1, 1, 1e-8, 1e-8]]).tolist() == [True, False]


def test_what_is_no_number_is_no_decision():
    assert not continuous([[-1, 0]], [1]).admits([[np.nan, 0], [np.inf, 0], [0, np.inf]]).any()


def test_1e20_is_no_limit_however_it_is_built():
    f = replace(continuous([[1]], [1]), rhs=np.array([[1e30]]), lower=np.array([[-1e20]]))
    assert (f.rhs.item(), f.lower.item()) == (np.inf, -np.inf)
    assert f.admits([[1e40], [-1e40]]).all()


def test_cones_and_separated_rows_count():
    disc = replace(continuous([[1, 0], [0, 0], [-1, 0], [0, -1]], [4, 5, 0, 0]), cones=(3,))
    assert disc.admits([[3, 4], [3, 4.001], [4.5, 0]]).tolist() == [True, False, False]
    row = sparse.csr_array([[0.0, 1]]), np.ones(1)
    cut = replace(disc, separate=lambda x: row if x[1] > 1 else None)
    assert cut.admits([[3, 4], [3, 1]]).tolist() == [False, True]


def test_decisions_of_another_shape_are_refused():
    with pytest.raises(pno.InputError, match=r"expected \[2, 1\]"):
        continuous([[1]], [[1], [2]]).admits(np.zeros((3, 1)))
