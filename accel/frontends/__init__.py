"""Front ends: each translates one kind of model file into a graph."""
