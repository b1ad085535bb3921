"""What a backtest found."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from pno_lightning.data.table.folds import Timeline
from pno_lightning.files import as_csv, write_result
from pno_lightning.studies.backtests.page import amount, page

COLUMNS = ["method", "instance", "objective", "optimum", "regret"]
SUSPECT_REGRET = 0.01  # of the worst method's
OUT_OF_RANGE = "value(s) outside training's range"


class Backtest:
    """The result of `backtest`. All amounts are in the objective's own unit.

    Attributes:
        samples: A row for each of your methods and each scored instance, in time's order, with
            `method`, `instance`, `objective`, `optimum` and `regret`.
        rows: The same with the baseline's rows, the `fold` and the `gain` over the baseline.
        summary: Each method's totals, best first, with the 95% interval of its `gain` from `low`
            to `high`.
        baseline: The baseline's name.
        arrays: For each method, its `prediction` and `decision` for those instances, with the
            `true` values and the `best` decisions.
        notes: What was left out, and what `Auto` chose in each fold.
        warnings: The results that are too good to trust.
    """

    def __init__(
        self,
        arrays: dict[str, dict[str, np.ndarray]],
        methods: list[str],
        baseline: str,
        timeline: Timeline,
        notes: list[str],
    ) -> None:
        order = timeline.periods[arrays[baseline]["instance"]].argsort(kind="stable")
        self.arrays = {m: {name: v[order] for name, v in own.items()} for m, own in arrays.items()}
        self.baseline, self.timeline, self.notes = baseline, timeline, [*timeline.notes, *notes]
        instances = self.arrays[baseline]["instance"]
        self.names, self.periods = timeline.names[instances], timeline.periods[instances]
        self.rows = pd.concat(map(self._rows_of, self.arrays), ignore_index=True)
        self.samples = self.rows.loc[self.rows["method"].isin(methods), COLUMNS]
        totals = {method: self._totals(method) for method in self.arrays}
        self.summary = pd.DataFrame(totals).T.sort_values("regret", kind="stable")
        self.warnings = self._too_good()

    @property
    def minimises(self) -> bool:
        return self.timeline.task.problem.sense == "min"

    def _too_good(self) -> list[str]:
        regrets = self.summary["regret"]
        bar = SUSPECT_REGRET * regrets[np.isfinite(regrets)].max()
        return [
            f"{method} decided almost as well as hindsight. Check that no feature gives the "
            "outcome away, as one that is measured afterwards may."
            for method in regrets.index[regrets < bar]
        ]

    def gains(self, method: str, over: str | None = None) -> np.ndarray:
        """For each instance, how much better that method did than the baseline, or another."""
        with np.errstate(invalid="ignore"):  # where neither plan could be repaired
            return self.arrays[over or self.baseline]["regret"] - self.arrays[method]["regret"]

    def interval(self, method: str, over: str | None = None) -> tuple[float, float]:
        """The 95% interval of the total gain, from the spread among blocks of periods.

        Neighbouring periods are alike, so n periods count as only √n independent blocks.
        """
        places = np.unique(self.periods, return_inverse=True)[1]
        gains = np.bincount(places, self.gains(method, over))
        count = math.isqrt(len(gains))
        if count < 2 or not np.isfinite(gains).all():
            return math.nan, math.nan
        means = [block.mean() for block in np.array_split(gains, count)]
        margin = stats.t.ppf(0.975, count - 1) * stats.sem(means) * len(gains)
        return gains.sum() - margin, gains.sum() + margin

    def _rows_of(self, method: str) -> pd.DataFrame:
        own = {name: self.arrays[method][name] for name in (*COLUMNS[2:], "fold")}
        names = {"method": method, "instance": self.names}
        return pd.DataFrame(names | own | {"gain": self.gains(method)})

    def _totals(self, method: str) -> dict[str, float]:
        totals = {name: self.arrays[method][name].sum() for name in COLUMNS[2:]}
        low, high = self.interval(method)
        with np.errstate(invalid="ignore"):
            return totals | {"gain": self.gains(method).sum(), "low": low, "high": high}

    def write(self, folder: str | Path) -> None:
        """Write `backtest.csv` and `backtest.html`. Earlier, different ones are kept."""
        write_result(Path(folder) / "backtest.csv", as_csv(self.rows))
        write_result(Path(folder) / "backtest.html", page(self))

    def __repr__(self) -> str:
        title = (
            f"Totals over {len(self.names):,} instances, {self.names[0]} to {self.names[-1]}. "
            f"The gain is over {self.baseline}, with its 95% interval."
        ) + " The objective is a cost: lower is better." * self.minimises
        notes = [note for note in self.notes if OUT_OF_RANGE not in note]
        if folded := len(self.notes) - len(notes):
            where = f"{folded} note(s) in the report and in `notes`"
            notes.insert(0, f"Some features left their training range: see {where}.")
        return "\n".join(
            [*notes, title, self.summary.to_string(float_format=amount), *self.warnings]
        )
