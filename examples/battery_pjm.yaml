# A battery of 1 MW and 2 MWh on PJM's hourly day-ahead prices, from the storage_data.csv of Donti,
# Amos and Kolter (2017).
#   pno backtest -c examples/battery_pjm.yaml --data.path storage_data.csv
data:
  class_path: Table
  init_args:
    path: storage_data.csv
    problem:
      class_path: Battery
      init_args: {periods: 24, capacity: 2, max_charge: 1, max_discharge: 1, start: 0}
    time: datetime
    predict: {prices: da_price}
    forecast: da_price lag 1  # yesterday's prices
    features: [datetime, load_forecast]  # not temp_dca, which is measured on the day
    lags: {da_price: [1, 2, 7]}
    rolling: {da_price: [7]}
    incomplete: drop
methods:
  Auto: {class_path: Auto}
  LightGBM: {class_path: Boosted, init_args: {loss: mse}}
start: 2016-01-01
folds: 4
