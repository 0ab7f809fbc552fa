"""A program as a network of nodes that pass tensors to each other as streams."""
