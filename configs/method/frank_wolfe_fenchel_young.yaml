model:
  class_path: FrankWolfeFenchelYoung
