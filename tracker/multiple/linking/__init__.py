"""From detections to tracklets, by the `associator`, and from those to tracks, by the `linker`."""
