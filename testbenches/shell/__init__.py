"""The host and the memory of a kernel in its Vitis shell."""
