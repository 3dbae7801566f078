"""The bench and the Hypothesis strategies of neural networks."""
