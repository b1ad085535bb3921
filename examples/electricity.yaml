# Pick the 10 dearest half-hours of each day from ICON's electricity.csv, as it is published.
# One day has 46 rows, and another has gaps in the price.
data:
  class_path: Table
  init_args:
    path: electricity.csv
    problem: {class_path: Knapsack, init_args: {capacity: 10}}
    instance: [Year, Month, Day]
    item: DateTime
    predict: {values: SMPEP2}
    # What is known a day ahead.
    features: [Holiday, DayOfWeek, WeekOfYear, PeriodOfDay, ForecastWindProduction, SystemLoadEA, SMPEA]
    categorical: [DayOfWeek, PeriodOfDay]
    incomplete: drop
model:
  class_path: SPOPlus
