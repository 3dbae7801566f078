"""Mutation testing: how many single faults in a netlist the benches catch."""
