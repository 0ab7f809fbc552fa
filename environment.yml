# What pip cannot supply. `make env` adds the rest with pip.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - verilator>=5.036
  # The same LLVM as PoCL has, so that the two share their libraries.
  - clang-19
  - pocl-cpu
  - pyopencl
  - dtc
  - iverilog
  - lz4-c
  - zlib
  - make
  - pip
