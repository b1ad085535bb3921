"""Write the made-up files of docs/recourse_examples.md, each with a tomorrow."""

from pathlib import Path

import numpy as np
import pandas as pd

DAYS = 120
random = np.random.default_rng(0)


def write(name: str, table: pd.DataFrame, unknown: str) -> None:
    is_tomorrow, folder = table.day == table.day.max(), Path(__file__).parent
    table[~is_tomorrow].to_csv(folder / f"{name}.csv", index=False)
    table[is_tomorrow].drop(columns=unknown).to_csv(folder / f"{name}_tomorrow.csv", index=False)


demand = pd.DataFrame({"day": np.arange(DAYS + 1).repeat(4), "slot": list(range(4)) * (DAYS + 1)})
demand["bookings"] = random.poisson(10 + 4 * demand.slot)
demand["demand"] = ((8 + 2 * demand.bookings) * random.lognormal(0, 0.2, len(demand))).round(1)
write("demand", demand, "demand")

assays = pd.DataFrame({"day": np.arange(DAYS + 1).repeat(3), "ore": list(range(3)) * (DAYS + 1)})
assays["scan"] = random.uniform(0.2, 0.6, len(assays)).round(3)
assays["grade"] = (assays.scan * random.lognormal(0, 0.15, len(assays))).round(3)
write("assays", assays, "grade")
