"""The page of `python -m detector.label`: labelling photos, and correcting hidden copies."""
