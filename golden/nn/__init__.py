"""The integer layer graph of a neural network, and its model."""
