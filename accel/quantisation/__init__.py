"""Choosing a graph's precision, and judging the result against float64. `compiling` has the overview."""
