data:
  class_path: SyntheticPortfolio
