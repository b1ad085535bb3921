# A battery of 1 MW and 2 MWh on Irish half-hourly prices, from ICON's electricity.csv as it is.
#   pno backtest -c examples/battery_ireland.yaml --data.path electricity.csv
data:
  class_path: Table
  init_args:
    path: electricity.csv
    problem:
      class_path: Battery
      init_args: {periods: 48, capacity: 2, max_charge: 0.5, max_discharge: 0.5, start: 0}
    time: DateTime
    predict: {prices: SMPEP2}
    forecast: SMPEA  # the market's own, a day ahead
    # What is known a day ahead. Yesterday's final price is not, so the lags start at 2.
    features: [DateTime, HolidayFlag, PeriodOfDay, ForecastWindProduction, SystemLoadEA, SMPEA]
    lags: {SMPEP2: [2, 7]}
    rolling: {SMPEP2: [7]}
    incomplete: drop
methods:
  Auto: {class_path: Auto}
  LightGBM: {class_path: Boosted, init_args: {loss: mse}}
start: 2013-01-01
folds: 4
