"""Folders that vendor flows take in: Verilog, its tables and testbench, and each vendor's project."""
