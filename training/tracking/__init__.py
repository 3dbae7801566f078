"""Trains the edge filter and the interaction network of the tracking chain."""
