"""The specifications and models of the tracking kernels."""
