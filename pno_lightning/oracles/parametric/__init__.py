"""Following the decisions as one predicted parameter moves along a line."""
