"""Paths through the boxes that a person gave, and all else of `python -m tracker.track`."""
