"""The liquid-argon calorimeter: its pulses, its filters and their kernels."""
