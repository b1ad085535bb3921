model:
  class_path: Contrastive
