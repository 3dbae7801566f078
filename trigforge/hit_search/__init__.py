"""The machine-learning hit search and its ambiguity resolution, as catalogue designs."""
