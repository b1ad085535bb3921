data:
  class_path: PJMBattery
