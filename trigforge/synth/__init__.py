"""Resources and path cost, from Yosys."""
