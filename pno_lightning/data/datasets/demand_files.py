"""Daily features and demand, from the files of YAZ and of PJM's load."""

import numpy as np

from pno_lightning.data.datasets.downloads import fetched

PRODUCTS = ["calamari", "fish", "shrimp", "chicken", "koefte", "lamb", "steak"]
HOURS = 24


def load_yaz() -> tuple[np.ndarray, np.ndarray]:
    """Each day's calendar and weather, and its demand for each product."""
    import pandas as pd

    days = pd.read_csv(fetched("YAZ/yaz_data.csv")).drop(columns=["date", "year"])
    demand = pd.read_csv(fetched("YAZ/yaz_target.csv"))[PRODUCTS]
    return pd.get_dummies(days).to_numpy(float), demand.to_numpy(float)


def load_pjm() -> tuple[np.ndarray, np.ndarray]:
    """Each day's features and hourly load, by the local clock, where the day before is known too.

    As in Donti et al., the day's measured temperatures stand in for a forecast of them.
    """
    import pandas as pd
    from pandas.tseries.holiday import USFederalHolidayCalendar

    files = [fetched(f"PJM/pjm_load_data_{years}.txt") for years in ("2008-11", "2012-16")]
    seconds, load, temperature = np.concatenate([np.loadtxt(file) for file in files]).T
    time = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/New_York")
    time = time.tz_localize(None)
    hours = pd.DataFrame({"load": load, "temperature": temperature})
    days = hours.groupby([time.normalize(), time.hour]).mean().unstack()
    # The change to summer time skips an hour. Days that lack more are left out.
    days = days[days["load"].count(axis=1) >= HOURS - 1].asfreq("D")
    load, temperature = (
        days[name].interpolate(axis=1, limit_direction="both").to_numpy() for name in hours
    )
    dates = days.index[1:]
    season = 2 * np.pi * dates.day_of_year / 365
    holidays = USFederalHolidayCalendar().holidays(dates[0], dates[-1])
    calendar = [dates.day_of_week >= 5, dates.isin(holidays), np.cos(season), np.sin(season)]
    weather = [temperature[:-1], temperature[:-1] ** 2, *(temperature[1:] ** n for n in (1, 2, 3))]
    features = np.column_stack([load[:-1], *weather, *calendar])
    whole = np.isfinite(features).all(axis=1)
    return features[whole], load[1:][whole]
