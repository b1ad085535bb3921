# Vertex cover on ABILENE, whose costs and edge values are electricity prices.
data:
  class_path: ICONVertexCover
  init_args:
    network: abilene
