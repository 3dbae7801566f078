"""The shell that makes any stream kernel a Vitis RTL kernel, with its buffers in memory."""
