"""Each module here has a function `figures` that measures and yields `Figure`s. `make bench` runs them all."""
