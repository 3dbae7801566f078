"""Trains the catalogue's interaction network on small graphs from our own simulated events."""
