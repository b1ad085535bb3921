"""The ICON electricity prices, and the other files of Hu et al.'s experiments."""

from pathlib import Path
from textwrap import shorten

import numpy as np

from pno_lightning.data.datasets.folder import data_folder
from pno_lightning.errors import DataError

HOST = "https://raw.githubusercontent.com"
SOURCES = {
    "ICON/prices2013.dat": (
        "JayMan91/aaai_predit_then_optimize/abf44ad0769d7d16040dd890008722c90cc20406/prices2013.dat",
        "c8086b6b026c1edce01bea265392e42ce46245e9f7f5e88d871232e8c6176faf",
    ),
    "ICON/Data.npz": (
        "PredOpt/predopt-benchmarks/1a8e048c5aa640f73a05e29878b8e1e8f6f73610/Knapsack/Trainer/Data.npz",
        "7b512a53d6568af4a5c9b4d600086dc7acf49903d67bd434a05ce55bd828e07e",
    ),
    "graphs/Geant2012.graphml": (
        "mroughan/InternetTopologyZoo/a725bbc4763bf1d0eaea64089ba00c2fe9427fe3/graphml/Geant2012.graphml",
        "8487b2fb091d53f1317035162df0d8ef436c9e1d10727e26865b0ecd89d4786e",
    ),
    "graphs/graph_USA_100.txt": (
        "Elizabethxyhu/NeurIPS_BranchAndLearn/23484818a5bc68d37575004e8715aa9df787f6fb/MCFP_BAL/data/graph_USA_100.txt",
        "97103bc1ff521fe4b76f8aceecffbe6a2657f8567bed2ca01bec0bce8a0bfd58",
    ),
}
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


def fetched(name: str) -> Path:
    """The file, checked against its SHA-256, and downloaded atomically if need be."""
    import pooch

    path, (address, digest) = data_folder() / name, SOURCES[name]
    try:
        pooch.retrieve(f"{HOST}/{address}", digest, path.name, path.parent)
    except (OSError, ValueError) as error:
        state = "has the wrong checksum" if path.exists() else "is missing"
        raise DataError(
            f"{path} {state}, and couldn't be fetched ({shorten(repr(error), 200)}).\n"
            f"Save {HOST}/{address} there, or set PNO_DATA to a folder that has {name}."
        ) from None
    return path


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
