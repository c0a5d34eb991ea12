"""What the labelling page learns in the background: proposals, and the photos to show next."""
