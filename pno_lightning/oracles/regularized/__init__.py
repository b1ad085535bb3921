"""The optimum under a quadratic penalty, and its derivative."""
