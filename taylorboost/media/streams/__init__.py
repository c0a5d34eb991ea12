"""Cameras and streams: a `connection` gives packets, `timing` dates them, `feed` makes frames."""
