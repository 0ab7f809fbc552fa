"""Learning by gradient descent, as graphs: parameters, losses, optimisers and random numbers."""
