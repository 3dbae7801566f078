"""Trains the sparse metric-learning networks on our own Fatras events."""
