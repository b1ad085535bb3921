"""Refitting through time, and what each method would have earned."""

from pno_lightning.studies.backtests.result import Backtest
from pno_lightning.studies.backtests.run import backtest

__all__ = ["Backtest", "backtest"]
