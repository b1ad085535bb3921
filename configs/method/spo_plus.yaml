model:
  class_path: SPOPlus
