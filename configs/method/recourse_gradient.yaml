model:
  class_path: RecourseGradient
