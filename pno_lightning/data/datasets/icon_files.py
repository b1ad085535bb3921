"""The ICON electricity prices."""

import numpy as np

from pno_lightning.data.datasets.downloads import fetched

FEATURES = [
    "HolidayFlag",
    "DayOfWeek",
    "WeekOfYear",
    "Month",
    "ForecastWindProduction",
    "SystemLoadEA",
    "SMPEA",
    "CO2Intensity",
]
HALF_HOURS = 48


def load_prices() -> tuple[np.ndarray, np.ndarray]:
    """The eight features and the price of each half-hour of the 789 whole days, in order."""
    import pandas as pd

    table = pd.read_csv(fetched("ICON/prices2013.dat"), sep=r"\s+", usecols=[*FEATURES, "SMPEP2"])
    table["CO2Intensity"] = table["CO2Intensity"].replace(0, np.nan).interpolate()
    days = table[[*FEATURES, "SMPEP2"]].to_numpy(float).reshape(-1, HALF_HOURS, len(FEATURES) + 1)
    rows = days[~np.isnan(days).any(axis=(1, 2))].reshape(-1, len(FEATURES) + 1)
    return rows[:, :-1], rows[:, -1]


def load_benchmark() -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Mandi et al.'s knapsack: features, values, weights, and the first test day."""
    with np.load(fetched("ICON/Data.npz")) as arrays:
        features = np.concatenate([arrays["X_1gtrain"], arrays["X_1gtest"]])[:, 1:]
        values = np.concatenate([arrays["y_train"], arrays["y_test"]])
        return features, values, arrays["weights"], len(arrays["y_train"]) // HALF_HOURS
