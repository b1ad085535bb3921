model:
  class_path: Hedged
