\ What to bake, within the oven's hours. Overtime costs 4 an hour.
Maximize
  - 4 overtime
Subject To
  oven: 2 bake[bread] + 3 bake[cake] + bake[rolls] - overtime <= 10
Bounds
  bake[bread] <= 4
  bake[cake] <= 4
  bake[rolls] <= 4
  overtime <= 3
Generals
  bake[bread] bake[cake] bake[rolls]
End
