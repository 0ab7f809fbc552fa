"""Products whose warps read their operands straight into registers, with no local memory between."""
