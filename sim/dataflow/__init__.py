"""A dataflow design in a Verilator process under cocotb."""
