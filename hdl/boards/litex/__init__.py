"""The engine in a LiteX system, which gives it DRAM, Ethernet and a processor on many boards."""
