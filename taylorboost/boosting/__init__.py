"""Losses, GradBoost and QuadBoost, weak learners and estimators. Knows nothing of images."""
