"""The tracking kernels, as users call them."""
