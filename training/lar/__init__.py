"""Trains the calorimeter networks on our own pulse simulation."""
