# Table 2 of Hu et al.'s slides.
extends: slides_max_flow.yaml
data:
  ABILENE: {data: ICONVertexCover, data.network: abilene}
  PDH: {data: ICONVertexCover, data.network: pdh}
