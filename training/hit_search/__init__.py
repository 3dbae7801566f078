"""The recipe for the three networks of the hit search."""
