"""Models of the kinds that users write, in gurobipy, each at two sizes.

A builder adds a model to `m`, and returns the variables whose costs are predicted. The costs that
it gives them are the usual ones, about which the benchmark draws its values.
"""

import itertools
from typing import NamedTuple

import gurobipy as gp
import numpy as np
import own_held_out
from gurobipy import GRB


def storage(m, rng, slots):
    price = 50 + 20 * np.sin(np.arange(slots) * 2 * np.pi / 48)
    sold, bought = m.addVars(slots, ub=0.5), m.addVars(slots, ub=0.5)
    level = m.addVars(slots, ub=2)
    net = m.addVars(slots, lb=-0.5, ub=0.5, obj=-price, name="net")
    for t in range(slots):
        m.addConstr(level[t] == (level[t - 1] if t else 0) + 0.9 * bought[t] - sold[t] / 0.9)
        m.addConstr(net[t] == sold[t] - bought[t])
    return net


def blending(m, rng, ingredients, products, qualities):
    cost, content = rng.uniform(2, 9, ingredients), rng.uniform(0, 1, (qualities, ingredients))
    used = m.addVars(ingredients, ub=rng.uniform(10, 40, ingredients) * products / 2, obj=cost)
    x = m.addVars(ingredients, products)
    m.addConstrs(x.sum(i, "*") == used[i] for i in range(ingredients))
    for p, amount in enumerate(rng.uniform(20, 60, products)):
        m.addConstr(x.sum("*", p) == amount)
        for row in content:
            blend = gp.LinExpr(row, x.select("*", p))
            m.addConstr(blend >= amount * row.mean() * rng.uniform(0.8, 1.1))
    return used


def production(m, rng, products, periods):
    demand, hours = rng.integers(10, 50, (products, periods)), rng.uniform(1, 3, products)
    made = m.addVars(products, periods, obj=rng.uniform(8, 12, products * periods))
    stock = m.addVars(products, periods, ub=80, obj=0.5)
    overtime = m.addVars(periods, obj=6)
    for t in range(periods):
        m.addConstr(gp.LinExpr(hours, made.select("*", t)) <= 36 * hours.sum() + overtime[t])
        for p in range(products):
            m.addConstr((stock[p, t - 1] if t else 0) + made[p, t] - stock[p, t] == demand[p, t])
    return made


def _distances(rng, left, right):
    return 1 + 10 * np.linalg.norm(rng.random((left, 1, 2)) - rng.random((right, 2)), axis=2)


def transport(m, rng, plants, markets):
    demand = rng.integers(10, 40, markets)
    ship = m.addVars(plants, markets, obj=_distances(rng, plants, markets).ravel())
    m.addConstrs(ship.sum(p, "*") <= 1.3 * demand.sum() / plants for p in range(plants))
    m.addConstrs(ship.sum("*", k) >= demand[k] for k in range(markets))
    return ship


def mean_variance(m, rng, assets):
    loadings = rng.normal(0, 0.1, (assets, 4))
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.01, 0.05, assets))
    x, returns = m.addMVar(assets, ub=0.25), rng.uniform(0.02, 0.1, assets)
    m.addConstr(x.sum() == 1)
    m.setObjective(x @ covariance @ x - returns @ x)
    return dict(enumerate(x.tolist()))


def facility_location(m, rng, sites, customers):
    demand = rng.integers(5, 35, customers)
    opened = m.addVars(sites, vtype=GRB.BINARY, obj=rng.uniform(100, 200, sites))
    serve = m.addVars(sites, customers, obj=_distances(rng, sites, customers).ravel())
    m.addConstrs(serve.sum("*", c) == demand[c] for c in range(customers))
    m.addConstrs(serve.sum(s, "*") <= 2.5 * demand.sum() / sites * opened[s] for s in range(sites))
    return serve


def lot_sizing(m, rng, periods):
    demand = rng.integers(10, 60, periods)
    made, stock = m.addVars(periods, obj=rng.uniform(4, 6, periods)), m.addVars(periods, obj=1)
    setup = m.addVars(periods, vtype=GRB.BINARY, obj=90)
    for t in range(periods):
        m.addConstr((stock[t - 1] if t else 0) + made[t] - stock[t] == demand[t])
        m.addConstr(made[t] <= min(150, demand[t:].sum()) * setup[t])
    return made


def unit_commitment(m, rng, units, hours):
    size = rng.uniform(60, 160, units).round()
    load = size.sum() * (0.55 + 0.25 * np.sin(np.arange(hours) * 2 * np.pi / hours))
    power = m.addVars(units, hours, obj=rng.uniform(15, 40, units).repeat(hours))
    on = m.addVars(units, hours, vtype=GRB.BINARY, obj=rng.uniform(100, 300, units).repeat(hours))
    start = m.addVars(units, hours, obj=rng.uniform(200, 600, units).repeat(hours))
    m.addConstrs(power.sum("*", t) == load[t] for t in range(hours))
    for u, t in on:
        m.addConstr(power[u, t] <= size[u] * on[u, t])
        m.addConstr(power[u, t] >= 0.3 * size[u] * on[u, t])
        m.addConstr(start[u, t] >= on[u, t] - (on[u, t - 1] if t else 0))
    return power


def covering(m, rng, needs, options):
    x = m.addVars(options, vtype=GRB.BINARY, obj=rng.uniform(5, 15, options))
    for _ in range(needs):
        m.addConstr(x.sum(rng.choice(options, 8, replace=False).tolist()) >= 1)
    return x


def network_design(m, rng, nodes):
    ring = {(i, (i + 1) % nodes) for i in range(nodes)}
    others = {(i, int(j)) for i in range(nodes) for j in rng.choice(nodes, 3) if i != j}
    arcs, demand = sorted(ring | others), rng.integers(0, 10, nodes)
    demand[0] -= demand.sum()
    flow = m.addVars(arcs, obj=rng.uniform(2, 8, len(arcs)))
    built = m.addVars(arcs, vtype=GRB.BINARY, obj=rng.uniform(10, 40, len(arcs)))
    m.addConstrs(flow.sum("*", i) - flow.sum(i, "*") == demand[i] for i in range(nodes))
    m.addConstrs(flow[arc] <= -demand[0] * built[arc] for arc in arcs)
    return flow


def rostering(m, rng, people, days):
    shifts = range(3)
    works = m.addVars(people, days, 3, vtype=GRB.BINARY, obj=rng.uniform(5, 9, people * days * 3))
    for day, shift in itertools.product(range(days), shifts):
        m.addConstr(works.sum("*", day, shift) >= max(people // 4 - (shift == 2), 1))
    for person in range(people):
        m.addConstr(works.sum(person, "*", "*") <= 5 * days // 7)
        m.addConstrs(works.sum(person, day, "*") <= 1 for day in range(days))
        m.addConstrs(works[person, d, 2] + works[person, d + 1, 0] <= 1 for d in range(days - 1))
    return works


def multicommodity_flow(m, rng, nodes, goods):
    ring = {(i, (i + step) % nodes) for i in range(nodes) for step in (1, -1)}
    arcs = sorted(
        ring | {(i, int(j)) for i in range(nodes) for j in rng.choice(nodes, 2) if i != j}
    )
    load = m.addVars(arcs, ub=4 * goods, obj=rng.uniform(2, 8, len(arcs)))
    flow = m.addVars(range(goods), arcs)
    m.addConstrs(flow.sum("*", *arc) == load[arc] for arc in arcs)
    for good in range(goods):
        supply = np.zeros(nodes)
        supply[rng.choice(nodes, 2, replace=False)] = np.array([1, -1]) * rng.integers(4, 12)
        for i in range(nodes):
            m.addConstr(flow.sum(good, i, "*") - flow.sum(good, "*", i) == supply[i])
    return load


def reservoirs(m, rng, dams, hours):
    price = np.tile(50 + 15 * np.sin(np.arange(hours) * np.pi / 12), dams)
    released = m.addVars(dams, hours, ub=12, obj=-price * rng.uniform(0.6, 1.4, dams).repeat(hours))
    spilt, stored = m.addVars(dams, hours), m.addVars(dams, hours, lb=10, ub=60)
    for d, t in released:
        inflow = rng.uniform(1, 4) + (released[d - 1, t] + spilt[d - 1, t] if d else 0)
        before = stored[d, t - 1] if t else 30
        m.addConstr(stored[d, t] == before + inflow - released[d, t] - spilt[d, t])
    m.addConstrs(stored[d, hours - 1] >= 30 for d in range(dams))
    return released


def advertising(m, rng, campaigns, audiences):
    shown = m.addVars(campaigns, audiences, obj=-rng.uniform(0.5, 3, campaigns * audiences))
    m.addConstrs(shown.sum("*", a) <= rng.uniform(50, 150) for a in range(audiences))
    for c in range(campaigns):
        spent = gp.LinExpr(rng.uniform(0.5, 1.5, audiences), shown.select(c, "*"))
        m.addConstr(spent <= rng.uniform(40, 100) * audiences / campaigns)
    return shown


def scheduling(m, rng, jobs, slots):
    length, power = rng.integers(1, 5, jobs), rng.integers(1, 5, jobs)
    price = 5 + 2 * np.sin(np.arange(slots) * np.pi / 12)
    starts = [(j, t) for j in range(jobs) for t in range(slots - length[j] + 1)]
    costs = [power[j] * price[t : t + length[j]].sum() for j, t in starts]
    x = m.addVars(starts, vtype=GRB.BINARY, obj=costs)
    m.addConstrs(x.sum(j, "*") == 1 for j in range(jobs))
    for now in range(slots):
        running = gp.quicksum(power[j] * x[j, t] for j, t in starts if t <= now < t + length[j])
        m.addConstr(running <= max(5, round(1.8 * (length @ power) / slots)))
    return x


def assignment(m, rng, machines, tasks):
    hours = rng.integers(5, 25, (machines, tasks))
    x = m.addVars(machines, tasks, vtype=GRB.BINARY, obj=rng.uniform(10, 50, machines * tasks))
    m.addConstrs(x.sum("*", t) == 1 for t in range(tasks))
    for k, own in enumerate(hours):
        m.addConstr(gp.LinExpr(own, x.select(k, "*")) <= int(0.9 * own.sum() / machines))
    return x


def purchasing(m, rng, products, suppliers):
    pack = rng.choice([6, 10, 12, 24], (products, suppliers))
    price = pack * rng.uniform(0.9, 1.1, pack.shape) * rng.uniform(1, 5, (products, 1))
    packs = m.addVars(products, suppliers, vtype=GRB.INTEGER, ub=20, obj=price.ravel())
    used = m.addVars(suppliers, vtype=GRB.BINARY, obj=40)
    for p in range(products):
        m.addConstr(gp.LinExpr(pack[p], packs.select(p, "*")) >= rng.integers(20, 90))
    m.addConstrs(packs.sum("*", s) <= 4 * products * used[s] for s in range(suppliers))
    return packs


def dispatch(m, rng, units, hours):
    size = rng.uniform(60, 160, units)
    load = size.sum() * (0.6 + 0.2 * np.sin(np.arange(hours) * np.pi / 12))
    costs = rng.uniform(15, 40, units).repeat(hours)
    power = m.addVars(units, hours, ub=size.repeat(hours), obj=costs)
    m.addConstrs(power.sum("*", t) == load[t] for t in range(hours))
    for u, t in itertools.product(range(units), range(1, hours)):
        m.addConstr(power[u, t] - power[u, t - 1] <= 0.3 * size[u])
        m.addConstr(power[u, t - 1] - power[u, t] <= 0.3 * size[u])
    return power


def fleet_charging(m, rng, cars, slots):
    price = np.tile(30 + 10 * np.cos(np.arange(slots) * 2 * np.pi / slots), cars)
    charged = m.addVars(cars, slots, ub=3.5 * (rng.random(cars * slots) < 0.7), obj=price)
    m.addConstrs(0.92 * charged.sum(c, "*") == rng.uniform(0.3, 1) * slots for c in range(cars))
    m.addConstrs(charged.sum("*", t) <= 1.2 * cars for t in range(slots))
    return charged


def project_selection(m, rng, projects, years):
    spending = rng.integers(5, 60, (years, projects))
    worth = spending.mean(axis=0) * rng.uniform(0.8, 1.6, projects)
    x = m.addVars(projects, vtype=GRB.BINARY, obj=-worth)
    for row in spending:
        m.addConstr(gp.LinExpr(row, x.values()) <= row.sum() // 3)
    for one, other in rng.permutation(projects)[: projects // 4 * 2].reshape(-1, 2).tolist():
        m.addConstr(x[one] <= x[other])
    return x


class Case(NamedTuple):
    build: object
    sizes: tuple
    held_out: bool = False


MODELS = {
    "storage": Case(storage, ((48,), (168,))),
    "blending": Case(blending, ((12, 4, 4), (30, 12, 6))),
    "production": Case(production, ((5, 12), (15, 24))),
    "transport": Case(transport, ((10, 30), (20, 80))),
    "mean-variance": Case(mean_variance, ((50,), (180,))),
    "facility location": Case(facility_location, ((8, 25), (16, 50))),
    "lot sizing": Case(lot_sizing, ((24,), (72,))),
    "unit commitment": Case(unit_commitment, ((4, 6), (6, 24))),
    "covering": Case(covering, ((50, 100), (110, 200))),
    "network design": Case(network_design, ((12,), (30,))),
    "rostering": Case(rostering, ((5, 7), (12, 14))),
    "multicommodity flow": Case(multicommodity_flow, ((10, 5), (24, 8))),
    "reservoirs": Case(reservoirs, ((3, 24), (5, 96))),
    "advertising": Case(advertising, ((8, 40), (20, 90))),
    "dispatch": Case(dispatch, ((4, 12), (10, 24))),
    "fleet charging": Case(fleet_charging, ((10, 24), (40, 48))),
    "project selection": Case(project_selection, ((25, 3), (60, 5))),
    "scheduling": Case(scheduling, ((10, 24), (20, 48))),
    "assignment": Case(assignment, ((5, 20), (10, 50))),
    "purchasing": Case(purchasing, ((6, 3), (15, 5))),
} | {
    builder.__name__.replace("_", " "): Case(builder, sizes, held_out=True)
    for builder, sizes in own_held_out.SIZES.items()
}


def build(name, size, environment):
    """The model, which minimises, and the variables with predicted costs."""
    model = gp.Model(env=environment)
    predicted = MODELS[name].build(model, np.random.default_rng(0), *MODELS[name].sizes[size])
    model.update()
    return model, list(predicted.values())
