"""Whether decisions are feasible, up to rounding.

A row may be off by a share of its own terms at that decision. So the verdict is the same in any
unit of a row or a variable, and a huge bound or an unused big-M loosens nothing. That leaves dust:
a number such as 1e-17 that should be 0, in a row with no larger term. An entry or a right-hand side
counts as dust only if a tight row shows it to be the rounding error of larger numbers.
"""

import numpy as np

from pno_lightning.jit import kernel, outer_kernel

CONTINUOUS = 1e-7  # of a continuous variable's term, which may have been in single precision
ROUNDING = 1e-12  # of an integer variable's term; whole terms add up exactly
DUST = 1e-11  # of the terms whose cancellation left it
EXACT_BELOW = 2.0**50

# row_start, columns, coefficients, rhs, equal, lower, upper: of a batch, or of one sample.
System = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@kernel
def one_system(systems: System, sample: int) -> System:
    start, columns, a, rhs, equal, lower, upper = systems
    a, rhs = a[sample % len(a)], rhs[sample % len(rhs)]
    return start, columns, a, rhs, equal, lower[sample % len(lower)], upper[sample % len(upper)]


@kernel
def admit_each(
    systems: System, integer: np.ndarray, cones: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    out[:] = False
    if not len(cones) and integer.all():
        _admit_exact(systems, points, out)
    for sample in range(len(out)):
        if not out[sample]:
            system, x = one_system(systems, sample), points[sample % len(points)]
            out[sample] = _holds(system, integer, cones, x)


@outer_kernel
def _admit_exact(systems: System, points: np.ndarray, out: np.ndarray) -> None:
    """Whole points that need no tolerance, as nearly all do. These loops have no branches."""
    start, columns, a, rhs, equal, lower, upper = systems
    for sample in range(len(out)):
        x, low, high = sample % len(points), sample % len(lower), sample % len(upper)
        entries, limits, holds = sample % len(a), sample % len(rhs), True
        for j in range(points.shape[1]):
            value = points[x, j]
            holds &= (lower[low, j] <= value) & (value <= upper[high, j])
            holds &= value - np.rint(value) == 0
        entry = np.uint64(0)
        for row in range(len(equal)):
            total, end = 0.0, np.uint64(start[row + 1])
            while entry < end:
                total += a[entries, entry] * points[x, columns[entry]]
                entry += np.uint64(1)
            holds &= (total == rhs[limits, row]) | ((total < rhs[limits, row]) & (not equal[row]))
        out[sample] = holds


@kernel
def admit_dusty(
    systems: System, integer: np.ndarray, cones: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    """Give the refused points a second look, without dust. Most runs never compile this."""
    for sample in range(len(out)):
        if not out[sample]:
            system, x = one_system(systems, sample), points[sample % len(points)]
            start, columns, a, _, equal, lower, upper = system
            clean = start, columns, a, _rhs_without_dust(system, integer, x), equal, lower, upper
            for each in (system, clean):
                out[sample] |= _holds(each, integer, cones, without_dust(each, integer, x))


@outer_kernel
def _holds(system: System, integer: np.ndarray, cones: np.ndarray, x: np.ndarray) -> bool:
    start, columns, a, rhs, equal, lower, upper = system
    for j in range(len(x)):
        slack = abs(x[j]) * (ROUNDING if integer[j] else CONTINUOUS)
        if not (lower[j] - slack <= x[j] <= upper[j] + slack and slack < np.inf):
            return False
        if integer[j] and x[j] != np.rint(x[j]):
            return False
    row = len(rhs)
    for size in cones[::-1]:
        row -= size
        head, allowed = _room(start, columns, a, rhs, integer, x, row)
        squares = 0.0
        for other in range(row + 1, row + size):
            room, error = _room(start, columns, a, rhs, integer, x, other)
            squares += max(abs(room) - error, 0.0) ** 2
        if not np.sqrt(squares) * (1 - ROUNDING) <= head + allowed:
            return False
    for linear in range(row):
        room, allowed = _room(start, columns, a, rhs, integer, x, linear)
        if not room >= -allowed or (equal[linear] and room > allowed):
            return False
    return True


@outer_kernel
def _room(
    start: np.ndarray,
    columns: np.ndarray,
    a: np.ndarray,
    rhs: np.ndarray,
    integer: np.ndarray,
    x: np.ndarray,
    row: int,
) -> tuple[float, float]:
    """The row's rhs − a·x, and how much of that may be rounding."""
    whole, rest, error = 0.0, 0.0, 0.0
    for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
        term = a[entry] * x[columns[entry]]
        if not integer[columns[entry]]:
            rest += term
            error += CONTINUOUS * abs(term)
        elif term == np.rint(term) and abs(term) < EXACT_BELOW:
            whole += term
        else:
            rest += term
            error += ROUNDING * abs(term)
    # A right-hand side that was computed may be a last digit short, as 2.9999999999999996 is.
    if rhs[row] != np.rint(rhs[row]):
        error += 1e-15 * abs(rhs[row])
    return rhs[row] - whole - rest, error


@kernel
def without_dust(system: System, integer: np.ndarray, point: np.ndarray) -> np.ndarray:
    """A copy of `point` with zeros for the entries that are only rounding errors."""
    start, columns, a, rhs, _, _, _ = system
    x = point.copy()
    reach = np.zeros(len(x))  # for dust, the size of the numbers that it came from
    is_real = integer.copy()
    for row in range(len(rhs)):  # an entry that fills a noticeable share of a limit is no dust
        room = _room(start, columns, a, rhs, integer, x, row)
        if rhs[row] != 0 and room[0] <= room[1]:
            for entry in range(start[row], start[row + 1]):
                term = a[entry] * x[columns[entry]]
                is_real[columns[entry]] |= abs(term) > CONTINUOUS * abs(rhs[row])
    found, backwards = True, False
    while found:  # dust is passed on through rows that hold nothing else
        found = False
        for step in range(len(rhs)):
            row = len(rhs) - 1 - step if backwards else step
            room, size = rhs[row], 0.0
            for entry in range(start[row], start[row + 1]):
                j = columns[entry]
                term = a[entry] * x[j]
                room -= term
                if not (integer[j] and term == np.rint(term)):
                    size += abs(term) + abs(a[entry]) * reach[j]
            if not abs(room) <= CONTINUOUS * size:
                continue
            for entry in range(start[row], start[row + 1]):
                j = columns[entry]
                if not is_real[j] and 0 < abs(a[entry] * x[j]) < DUST * size < np.inf:
                    x[j], reach[j], found = 0.0, size / abs(a[entry]), True
        backwards = not backwards
    return x


@kernel
def _rhs_without_dust(system: System, integer: np.ndarray, x: np.ndarray) -> np.ndarray:
    """With zeros for the limits that vanish beside the equalities which their rows are tied to."""
    start, columns, a, rhs, equal, _, _ = system
    reach, sizes, updates = np.zeros(len(x)), np.zeros(len(rhs)), np.zeros(len(rhs))
    found, backwards = True, False
    while found:
        found = False
        for step in range(len(rhs)):
            row = len(rhs) - 1 - step if backwards else step
            size = 0.0
            for entry in range(start[row], start[row + 1]):
                j = columns[entry]
                if not integer[j]:
                    size = max(size, abs(a[entry]) * max(abs(x[j]), reach[j]))
            # A row is sized at most twice: by its own dust, and then by real numbers.
            if size > sizes[row] / CONTINUOUS and updates[row] < 2:
                sizes[row], updates[row], found = size, updates[row] + 1, True
                for entry in range(start[row], start[row + 1]):
                    if equal[row] and a[entry] != 0:
                        reach[columns[entry]] = max(reach[columns[entry]], size / abs(a[entry]))
        backwards = not backwards
    cleaned = rhs.copy()
    for row in range(len(rhs)):
        if abs(rhs[row]) < DUST * sizes[row]:
            cleaned[row] = 0.0
    return cleaned
