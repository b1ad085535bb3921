"""Further models for `own_models.py`, on which the back end was never tuned."""

import itertools

import gurobipy as gp
import numpy as np
from gurobipy import GRB


def diet(m, rng, foods, nutrients):
    amount = m.addVars(foods, ub=4, obj=rng.uniform(1, 6, foods))
    for row in rng.gamma(1, 1, (nutrients, foods)) * (rng.random((nutrients, foods)) < 0.6):
        m.addConstr(gp.LinExpr(row, amount.values()) >= 0.3 * row.sum())
    m.addConstr(amount.sum() <= foods)
    return amount


def supply_chain(m, rng, plants, depots, shops):
    demand = rng.integers(5, 30, shops)
    inbound = m.addVars(plants, depots, obj=rng.uniform(2, 9, plants * depots))
    outbound = m.addVars(depots, shops, obj=rng.uniform(2, 9, depots * shops))
    m.addConstrs(inbound.sum(p, "*") <= 1.4 * demand.sum() / plants for p in range(plants))
    for d in range(depots):
        m.addConstr(inbound.sum("*", d) == outbound.sum(d, "*"))
        m.addConstr(outbound.sum(d, "*") <= 1.5 * demand.sum() / depots)
    m.addConstrs(outbound.sum("*", s) == demand[s] for s in range(shops))
    return outbound


def heating(m, rng, rooms, hours):
    price = np.tile(30 + 12 * np.sin(np.arange(hours) * np.pi / 12), rooms)
    outside = 4 + 4 * np.sin(np.arange(hours) * np.pi / 12 - 2)
    heat = m.addVars(rooms, hours, ub=5, obj=price)
    warmth = m.addVars(rooms, hours, lb=19, ub=23)
    for r, leak in enumerate(rng.uniform(0.04, 0.1, rooms)):
        for t in range(hours):
            before = warmth[r, t - 1] if t else 20
            m.addConstr(warmth[r, t] == (1 - leak) * before + leak * outside[t] + 0.8 * heat[r, t])
    m.addConstrs(heat.sum("*", t) <= 3 * rooms for t in range(hours))
    return heat


def seat_sales(m, rng, legs, trips):
    first, length = rng.integers(legs, size=trips), rng.integers(1, 4, trips)
    demand = rng.uniform(3, 25, trips)
    sold = m.addVars(trips, ub=demand, obj=-rng.uniform(60, 140, trips) * length**0.8)
    for leg in range(legs):
        aboard = np.flatnonzero((leg - first) % legs < length)
        m.addConstr(sold.sum(aboard.tolist()) <= 0.7 * demand[aboard].sum())
    return sold


def shift_planning(m, rng, hours):
    shifts = list(itertools.product(range(hours), (4, 6, 8)))
    need = np.rint(8 + 5 * np.sin(np.arange(hours) * np.pi / 12) + rng.normal(0, 1, hours))
    staff = m.addVars(shifts, vtype=GRB.INTEGER, obj=[10 + 15 * length for _, length in shifts])
    for now in range(hours):
        # A long shift has a break in its fifth hour.
        present = [s for s in shifts if (now - s[0]) % hours in set(range(s[1])) - {4}]
        m.addConstr(gp.quicksum(staff[shift] for shift in present) >= need[now])
    return staff


def auction(m, rng, goods, bids):
    bundles = [rng.choice(goods, rng.integers(2, 5), replace=False) for _ in range(bids)]
    won = m.addVars(bids, vtype=GRB.BINARY, obj=[-len(b) * rng.uniform(8, 12) for b in bundles])
    for good in range(goods):
        m.addConstr(won.sum([k for k, bundle in enumerate(bundles) if good in bundle]) <= 1)
    return won


def depot_siting(m, rng, sites, towns):
    distance = np.linalg.norm(rng.random((sites, 1, 2)) - rng.random((towns, 2)), axis=2)
    opened = m.addVars(sites, vtype=GRB.BINARY)
    served = m.addVars(sites, towns, obj=(distance * rng.uniform(10, 50, towns)).ravel())
    m.addConstr(opened.sum() == sites // 3)
    m.addConstrs(served.sum("*", t) == 1 for t in range(towns))
    m.addConstrs(served[s, t] <= opened[s] for s, t in served)
    return served


def line_up(m, rng, players):
    position, club = np.arange(players) % 4, rng.integers(players // 6, size=players)
    salary = rng.integers(40, 120, players)
    picked = m.addVars(players, vtype=GRB.BINARY, obj=-salary * rng.uniform(0.8, 1.2, players))
    m.addConstr(gp.LinExpr(salary, picked.values()) <= 850)
    for kind, wanted in enumerate((1, 4, 4, 2)):
        m.addConstr(picked.sum(np.flatnonzero(position == kind).tolist()) == wanted)
    m.addConstrs(picked.sum(np.flatnonzero(club == c).tolist()) <= 2 for c in set(club.tolist()))
    return picked


def pumping(m, rng, pumps, hours):
    flow, demand = rng.integers(20, 60, pumps), rng.uniform(0.3, 0.6, hours)
    price = 20 + 8 * np.sin(np.arange(hours) * np.pi / 12)
    on = m.addVars(pumps, hours, vtype=GRB.BINARY, obj=np.outer(flow**0.9, price).ravel())
    tank = m.addVars(hours, ub=3 * flow.sum())
    for t in range(hours):
        before = tank[t - 1] if t else flow.sum()
        pumped = gp.LinExpr(flow, on.select("*", t))
        m.addConstr(tank[t] == before + pumped - round(demand[t] * flow.sum()))
    return on


def truck_loading(m, rng, trucks, orders):
    weight = rng.integers(8, 40, orders)
    worth = np.tile(weight * rng.uniform(0.8, 1.5, orders), trucks)
    loaded = m.addVars(trucks, orders, vtype=GRB.BINARY, obj=-worth)
    m.addConstrs(loaded.sum("*", order) <= 1 for order in range(orders))
    for truck, room in enumerate(rng.uniform(0.4, 0.7, trucks) * weight.sum() / trucks):
        m.addConstr(gp.LinExpr(weight, loaded.select(truck, "*")) <= int(room))
    return loaded


SIZES = {
    diet: ((60, 15), (300, 50)),
    supply_chain: ((4, 6, 40), (8, 15, 100)),
    heating: ((2, 24), (6, 48)),
    seat_sales: ((20, 150), (100, 900)),
    shift_planning: ((24,), (168,)),
    auction: ((25, 80), (60, 200)),
    depot_siting: ((6, 14), (12, 36)),
    line_up: ((80,), (400,)),
    pumping: ((2, 12), (3, 24)),
    truck_loading: ((3, 15), (5, 40)),
}
