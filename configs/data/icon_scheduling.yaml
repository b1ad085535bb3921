data:
  class_path: ICONScheduling
