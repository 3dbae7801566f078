"""The benches and Hypothesis strategies of the tracking kernels."""
