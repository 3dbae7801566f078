"""The reports of a run: terminal, JSON and HTML."""
