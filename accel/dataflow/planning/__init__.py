"""From a network to a design: lanes for each stage, and buffers for each link."""
