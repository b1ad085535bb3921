"""The splits that the authors of Branch & Learn with correction publish with their program.

The folder holds them as tables, with one row an item, and their test predictions in *.authors.csv.
"""

from pathlib import Path

import pandas as pd
import torch

import pno_lightning as pno

FEATURES = [
    "holiday",
    "day_of_week",
    "week_of_year",
    "month",
    "wind_forecast",
    "load_forecast",
    "price_forecast",
    "co2_intensity",
]
# For each predicted parameter, its table and column.
TABLES = {
    "knapsack": {"weights": ("knapsack", "weight")},
    "cover": {"costs": ("cover_vertices", "cost"), "edge_values": ("cover_edges", "edge_value")},
    "flow": {"capacities": ("flow", "capacity")},
}


def columns(table, names):
    """`[instances, items, names]`."""
    ordered = table.sort_values(["instance", "item"])
    return torch.tensor(ordered[names].to_numpy(float)).view(
        table["instance"].nunique(), -1, len(names)
    )


class Reference(pno.ProblemData):
    def __init__(self, folder: str, name: str, flow_correction: str = "reroute"):
        super().__init__()
        self.folder, self.name, self.flow_correction = Path(folder), name, flow_correction

    def read(self, table):
        return pd.read_csv(self.folder / f"{table}.csv")

    def problem(self):
        if self.name == "knapsack":
            return pno.Knapsack(capacity=100, penalty_share=0.1)
        edges = self.read(f"{self.name}_graph").to_numpy()
        return (
            pno.VertexCover(edges)
            if self.name == "cover"
            else pno.MaxFlow(edges, 0, 11, self.flow_correction)
        )

    def authors_predictions(self):
        tables = TABLES[self.name].items()
        return {
            name: columns(self.read(f"{table}.authors"), ["prediction"])[..., 0]
            for name, (table, _) in tables
        }

    def load(self):
        splits = {}
        for split in ("train", "test"):
            tables = [
                (self.read(table).query(f"split == {split!r}"), label)
                for table, label in TABLES[self.name].values()
            ]
            rows = torch.cat([columns(table, [*FEATURES, label]) for table, label in tables], dim=1)
            known = (
                {"values": columns(tables[0][0], ["value"])[..., 0]}
                if self.name == "knapsack"
                else {}
            )
            splits[split] = pno.Samples(rows[..., :-1], rows[..., -1], known=known)
        return pno.Task(self.problem(), [len(FEATURES)], predicts=list(TABLES[self.name])), splits
