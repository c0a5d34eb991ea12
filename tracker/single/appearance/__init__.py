"""What the tracker knows of its object, and how it scores the places in a search window."""
