"""Training a network in floats: its gradients, and the optimiser that follows them."""
