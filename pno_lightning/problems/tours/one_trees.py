"""The shortest tour, by branch and bound on Held and Karp's 1-trees.

A 1-tree spans all nodes but 0, and joins node 0 by two edges. Every tour is one, so the cheapest
bounds a tour's cost, and does so tightly once each node has a toll that steers its degree to 2.

No heuristic supplies a first tour. The search looks only for tours that cost little more than the
root's bound, which rules out most edges at once, and widens that allowance until it finds one.

A node of the search is a matrix of costs, in which a banned edge costs inf and a forced one −inf.
"""

from typing import NamedTuple

import numpy as np

from pno_lightning.jit import inner_kernel, kernel
from pno_lightning.problems.tours.base import edge_between, signed, square

MOST_NODES = 200  # the stack holds nodes³ numbers
MOST_TREES = 600  # for each node; by then, as among many tied tours, a solver is faster
ROUNDING = 1e-13  # as a share of the sizes of a bound's terms
FIRST_ALLOWANCE, WIDENING = 0.15, 2.0  # the first is a share of the costs' local spread
ROOT_PATIENCE, PATIENCE = 3, 2  # steps without progress, after which steps are halved
ROOT_HALVINGS, HALVINGS = 7, 4


class Tree(NamedTuple):
    """Edge k joins `child[k]` to `parent[k]`. Node 0's two edges come first, the cheaper first."""

    child: np.ndarray
    parent: np.ndarray
    degree: np.ndarray
    key: np.ndarray  # each edge's cost with tolls
    direction: np.ndarray  # of the tolls' last step
    trial: np.ndarray  # tolls
    built: np.ndarray  # one number: how many trees so far


@inner_kernel
def _cheapest_tree(costs: np.ndarray, node: np.ndarray, tolls: np.ndarray, tree: Tree) -> float:
    """The bound, by Prim's method. The edges from `size` on are the candidates for joining."""
    count, child, parent, key = len(tolls), tree.child, tree.parent, tree.key
    key[0] = key[1] = np.inf
    tree.built[0] += 1
    for j in range(1, count):
        cost = node[0, j] + tolls[0] + tolls[j]
        if cost < key[0]:
            key[1], parent[1], key[0], parent[0] = key[0], parent[0], cost, j
        elif cost < key[1]:
            key[1], parent[1] = cost, j
        if j > 1:
            child[j], key[j] = j, np.inf
    if key[1] == np.inf:
        return np.inf
    latest = 1
    for size in range(2, count):
        least, best, toll = np.inf, size, tolls[latest]
        for k in range(np.uint64(size), np.uint64(count)):
            cost, old = node[np.uint64(latest), child[k]] + toll + tolls[child[k]], key[k]
            parent[k] = latest if cost < old else parent[k]
            key[k] = cost = min(cost, old)
            best = signed(k) if cost < least else best
            least = min(least, cost)
        if least == np.inf:
            return np.inf
        child[size], child[best] = child[best], child[size]
        parent[size], parent[best] = parent[best], parent[size]
        key[size], key[best] = key[best], key[size]
        latest = signed(child[size])
    bound = 0.0
    for k in range(count):
        tree.degree[k] = 0
    for k in range(count):
        bound += costs[child[k], parent[k]]
        tree.degree[child[k]] += 1
        tree.degree[parent[k]] += 1
    for k in range(count):
        bound += tolls[k] * (tree.degree[k] - 2)
    return bound


@inner_kernel
def _ascend(
    costs: np.ndarray, node: np.ndarray, tolls: np.ndarray, tree: Tree, cutoff: float, reach: float
) -> tuple[float, bool]:
    """Raise the bound by subgradient steps, of which the first aims `reach` above it.

    Returns the bound, and whether `tree` is a tour. Below the cutoff, `tree` is that of `tolls`.
    """
    count, is_root = len(tolls), cutoff == np.inf
    patience, halvings = (ROOT_PATIENCE, ROOT_HALVINGS) if is_root else (PATIENCE, HALVINGS)
    best, idle = -np.inf, 0
    for k in range(count):
        tree.trial[k], tree.direction[k] = tolls[k], 0.0
    for _ in range(50 * count):
        bound = _cheapest_tree(costs, node, tree.trial, tree)
        if bound >= cutoff:
            return bound, False
        length, is_tour = 0.0, True
        for k in range(count):
            is_tour &= tree.degree[k] == 2
            tree.direction[k] = tree.degree[k] - 2 + 0.45 * tree.direction[k]
            length += tree.direction[k] ** 2
        if is_tour:
            return bound, True
        idle = 0 if bound > best + 0.15 * reach else idle + 1
        if bound > best:
            best = bound
            for k in range(count):
                tolls[k] = tree.trial[k]
        if idle == patience:
            reach, idle, halvings = reach / 2, 0, halvings - 1
            if not halvings:
                break
        step = (best + reach - bound) / max(length, 1.0)
        for k in range(count):
            tree.trial[k] += step * tree.direction[k]
    return _cheapest_tree(costs, node, tolls, tree), False


@inner_kernel
def _ban_dear_edges(
    node: np.ndarray, tolls: np.ndarray, tree: Tree, slack: float, dearest: np.ndarray
) -> None:
    """Ban each edge that would raise the bound by over `slack` in place of a tree edge."""
    count = len(tolls)
    dearest[1, 1] = -np.inf  # on the tree's path between two nodes
    for k in range(2, count):
        new, parent = signed(tree.child[k]), tree.parent[k]
        dearest[new, new] = -np.inf
        for earlier in range(1, k):
            old = signed(tree.child[earlier]) if earlier > 1 else 1
            dearest[new, old] = dearest[old, new] = max(dearest[parent, old], tree.key[k])
    for i in range(count):
        for j in range(i + 1, count):
            replaced = dearest[i, j] if i else tree.key[1]
            if node[i, j] + tolls[i] + tolls[j] - replaced > slack:
                node[i, j] = node[j, i] = np.inf


@inner_kernel
def _propagate(node: np.ndarray) -> bool:
    """Ban and force what degrees of 2 imply. Returns whether they can still be had."""
    count, changed = len(node), True
    while changed:
        changed = False
        for i in range(count):
            forced = allowed = 0
            for j in range(count):
                forced += node[i, j] == -np.inf
                allowed += node[i, j] < np.inf
            if forced > 2 or allowed < 2:
                return False
            if forced < allowed and (forced == 2 or allowed == 2):
                changed = True
                for j in range(count):
                    if abs(node[i, j]) < np.inf:
                        node[i, j] = node[j, i] = np.inf if forced == 2 else -np.inf
    return True


@inner_kernel
def _branching_edge(node: np.ndarray, tree: Tree) -> tuple[int, int]:
    """The dearest free edge of the tree at a node that has too many; (0, 0) if there is none."""
    one, other, dearest = 0, 0, -np.inf
    for k in range(len(node)):
        i, j = signed(tree.child[k]), tree.parent[k]
        is_free = abs(node[i, j]) < np.inf
        if is_free and max(tree.degree[i], tree.degree[j]) > 2 and tree.key[k] > dearest:
            one, other, dearest = i, j, tree.key[k]
    return one, other


@inner_kernel
def _first_tolls(costs: np.ndarray, tolls: np.ndarray) -> tuple[float, bool]:
    """Make each node's cheapest edge about free. Also the usual rise from it to the fourth.

    Returns that spread, and whether all costs are whole numbers.
    """
    total, widest, is_whole = 0.0, 0.0, True
    for i in range(len(costs)):
        first = second = third = fourth = np.inf
        for j in range(len(costs)):
            cost = costs[i, j]
            is_whole &= cost == np.rint(cost)
            fourth, third = min(fourth, max(third, cost)), min(third, max(second, cost))
            second, first = min(second, max(first, cost)), min(first, cost)
            widest = max(widest, abs(cost) if cost < np.inf else 0.0)
        tolls[i] = -second / 2 if second < np.inf else 0.0
        total += fourth - first if fourth < np.inf else second - first if second < np.inf else 0.0
    return total / len(costs) or widest or 1.0, is_whole


@inner_kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def shortest_tour(edge_costs: np.ndarray, count: int, decision: np.ndarray) -> bool:
    """Mark the tour's edges in `decision`. False where there is none, or the search is too long."""
    if count > MOST_NODES:
        return False
    costs, scratch = square(edge_costs, count, np.inf), np.empty((count, count))
    ends = np.zeros(count, np.uint64), np.zeros(count, np.int64), np.zeros(count, np.int64)
    tree = Tree(*ends, np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(1))
    # Only forcing an edge deepens the stack. A node's last row holds its tolls.
    stack, root = np.empty((count + 2, count + 1, count)), np.empty((count + 1, count))
    _copy(costs, root)
    spread, is_whole = _first_tolls(costs, root[count])
    if not _propagate(root[:count]):
        return False
    lowest, is_tour = _ascend(costs, root[:count], root[count], tree, np.inf, spread * count / 16)
    if is_tour:
        _mark(tree, decision)
        return True
    size = 0.0
    for k in range(count if lowest < np.inf else 0):
        size += abs(costs[tree.child[k], tree.parent[k]]) + abs(root[count, k])
    # Whole costs can only improve by 1, which spares a search through all tied tours.
    improvement = max(ROUNDING * size, 0.99 if is_whole else 0.0)
    allowance, found = max(FIRST_ALLOWANCE * spread, 100 * ROUNDING * size), False
    while not found and lowest + allowance < np.inf:
        cutoff, depth = lowest + allowance, 0
        _copy(root, stack[0])
        while depth >= 0:
            if tree.built[0] > MOST_TREES * count:
                return False
            node, tolls, bound = stack[depth, :count], stack[depth, count], np.inf
            if _propagate(node):
                reach = max(cutoff - lowest, FIRST_ALLOWANCE * spread)
                bound, is_tour = _ascend(costs, node, tolls, tree, cutoff, reach)
            if bound >= cutoff:
                depth -= 1
                continue
            one, other = _branching_edge(node, tree)
            if one == other:  # no node has too many edges
                _mark(tree, decision)
                cutoff, found, depth = bound - improvement, True, depth - 1
                continue
            _ban_dear_edges(node, tolls, tree, cutoff - bound, scratch)
            _copy(stack[depth], stack[depth + 1])
            node[one, other] = node[other, one] = np.inf
            depth += 1
            stack[depth, one, other] = stack[depth, other, one] = -np.inf
        allowance *= WIDENING
    return found


@inner_kernel
def _mark(tree: Tree, decision: np.ndarray) -> None:
    for edge in range(len(decision)):
        decision[edge] = 0.0
    for k in range(len(tree.child)):
        decision[edge_between(signed(tree.child[k]), tree.parent[k], len(tree.child))] = 1.0
