"""Hand-written Verilog that the circuits instantiate."""
