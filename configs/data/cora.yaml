# Match 50 papers to 50 others along their citations, on 18 + 4 + 5 graphs.
data:
  class_path: CoraMatching
