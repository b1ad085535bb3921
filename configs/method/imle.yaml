model:
  class_path: IMLE
