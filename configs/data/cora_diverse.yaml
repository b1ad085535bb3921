data:
  class_path: CoraDiverseMatching
