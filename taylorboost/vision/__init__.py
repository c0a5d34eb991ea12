"""Boxes, channels, networks, Haar features and drawing. Knows nothing of boosting."""
