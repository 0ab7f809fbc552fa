"""Running cortical networks, and searching among them."""
