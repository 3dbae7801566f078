"""Neural networks as kernels."""
