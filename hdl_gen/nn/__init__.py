"""The circuits of neural networks, and the planner that folds them."""
