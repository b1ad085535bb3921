model:
  class_path: FenchelYoung
