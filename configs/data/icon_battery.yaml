data:
  class_path: ICONBattery
