"""Recipes for the shipped weights. Only they need PyTorch."""
