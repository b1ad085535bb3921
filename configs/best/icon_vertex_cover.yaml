# Plans hedged over a forecast's cross-validated errors.
data:
  class_path: ICONVertexCover
  init_args:
    network: abilene
model:
  class_path: Hedged
  init_args:
    kind: linear
