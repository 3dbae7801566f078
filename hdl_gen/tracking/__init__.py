"""The circuits of the tracking kernels, and their plans."""
