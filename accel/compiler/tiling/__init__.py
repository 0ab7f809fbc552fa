"""Cutting a kernel into tiles that fit on chip, and choosing the cut that takes the fewest cycles.

A kernel's output axes are laid out as *rows* and *columns*; any others are taken one index at a time. For a
convolution, rows are usually filters and columns are pixels. From the largest unit to the smallest:

- A *block* is the outputs whose sums are on chip together.
- A *chunk* is the part of the sum's terms whose operands are on chip together.
- A *panel* is some of a block's rows of the left operand, for one chunk: one load into `A`, and one matrix
  command. The right operand's elements for the block and the chunk, its *footprint*, wait in `B`.
- A *subtile* is the outputs that the lanes finish with one run of their passes, and that are stored together.
- The array computes `rows` x `columns` outputs at a time, an *array tile*.

`array_search` and `lane_search` try sizes for these and keep the best by estimate. An estimate only ranks
tilings: a poor one costs cycles, and never changes a result.
"""
