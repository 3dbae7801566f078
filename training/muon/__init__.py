"""The recipes of the muon networks, and the tuning of their baselines."""
