"""Write the tutorial's made-up history.csv and tomorrow.csv in the current folder."""

import numpy as np
import pandas as pd

DAYS, MOST_ORDERS = 300, 20

rng = np.random.default_rng(0)
days = []
for day in pd.date_range("2025-01-01", periods=DAYS + 1):
    count = rng.integers(8, MOST_ORDERS + 1)
    forecast = rng.uniform(10, 60, count).round(1)
    region = rng.choice(["north", "south", "east"], count)
    # Forecasts from the south are far too hopeful.
    profit = np.where(region == "south", 0.4, 1.0) * forecast * rng.lognormal(0, 0.2, count)
    orders = {
        "day": f"{day:%Y-%m-%d}",
        "sku": [f"{number:03}" for number in rng.choice(200, count, replace=False)],
        "forecast": forecast,
        "region": region,
        "kg": rng.integers(5, 25, count),
        "truck_kg": rng.choice([60, 80]),
        "profit": profit.round(1),
    }
    days.append(pd.DataFrame(orders))
pd.concat(days[:-1]).to_csv("history.csv", index=False, mode="x")
days[-1].drop(columns="profit").to_csv("tomorrow.csv", index=False, mode="x")
