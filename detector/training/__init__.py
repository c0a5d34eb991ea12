"""From labelled pictures to a model. Detecting imports none of it."""
