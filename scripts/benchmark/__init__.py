"""Every finished feature, timed beside its peers in the same run."""
