data:
  class_path: YAZNewsvendor
