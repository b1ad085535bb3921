"""A battery of 1 MW and 2 MWh that trades a day's prices. It starts each day empty."""

import cvxpy as cp


def battery(slots: int) -> cp.Problem:
    most = 24 / slots  # MWh in a slot
    price = cp.Parameter(slots, name="price")
    buy, sell = (cp.Variable(slots, name=name, bounds=[0, most]) for name in ("buy", "sell"))
    stored = cp.Variable(slots, name="stored", bounds=[0, 2])
    before = cp.hstack([0, stored[:-1]])
    return cp.Problem(cp.Maximize(price @ (sell - buy)), [stored == before + 0.9 * buy - sell])


def half_hourly() -> cp.Problem:
    return battery(48)


def hourly() -> cp.Problem:
    return battery(24)
