"""Small convolutional networks: one description, run in integers and trained in floats."""
