data:
  class_path: SyntheticShortestPath
