"""Random configurations and stimuli for any kernel, and what becomes of a failure."""
