# Supervised learning, then the solver on the expected values.
model:
  class_path: TwoStage
