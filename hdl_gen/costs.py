"""Path cost: what each element between two registers costs, and what a clock allows."""

LUT, ADDER, RAM_READ, MULTIPLIER = 1, 2, 2, 4
ADDER_BITS = 32
#: What every clock allows.
LEAST_BUDGET = 4


def path_budget(clock_mhz: float) -> int:
    return max(int(2000 / clock_mhz), LEAST_BUDGET)


def adder_cost(width: int) -> int:
    return ADDER * -(-width // ADDER_BITS)
