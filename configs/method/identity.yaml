model:
  class_path: Identity
