"""The built-in data sets, and how their files are fetched."""
