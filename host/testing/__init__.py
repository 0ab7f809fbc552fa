"""A user's own cocotb tests: the pytest fixture that runs them, and what they have at hand."""
