"""Learns a module map from events with truth."""
