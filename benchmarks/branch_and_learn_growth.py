"""How a sweep of B&L-C on predicted weights grows with the items, and what its strides cost.

`python benchmarks/branch_and_learn_growth.py`; with `--exact`, no knapsack takes strides.
"""

import argparse
import math
import time

import pno_lightning as pno
from pno_lightning.oracles.parametric import breakpoints


class Counted(pno.BranchAndLearnCorrection):
    plans = 0

    def losses(self, samples, predicted):
        self.plans += len(samples)
        return super().losses(samples, predicted)


def sweep(items, capacity, size):
    data = pno.ICONKnapsack(items=items, capacity=capacity, prices="artificial", size=size)
    data.setup()
    start = time.perf_counter()
    method = pno.fit(Counted(threads=1), data, max_epochs=1, accelerator="cpu")
    return time.perf_counter() - start, method, pno.evaluate(method, data)["regret"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[20, 40, 80, 160])
    parser.add_argument("--capacity", type=float, default=100)
    parser.add_argument("--size", type=int, default=100, help="problem-samples in all")
    parser.add_argument("--exact", action="store_true")
    options = parser.parse_args()
    if options.exact:
        breakpoints.MAX_EXACT_ITEMS = math.inf
    sweep(10, options.capacity, 10)  # compiles
    print("| Items | Seconds | Plans scored | Training regret | Test regret |")
    print("| --- " * 5 + "|")
    for items in options.items:
        seconds, method, regret = sweep(items, options.capacity, options.size)
        cells = f"{seconds:.2f} | {method.plans:,} | {method.training_loss:.2f} | {regret:.2f}"
        print(f"| {items} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
