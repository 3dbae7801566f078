"""What checks circuits: the Verilator build, the two engines, the scoreboard and a bench for each kernel."""
