"""Pretraining the base networks on a GPU, in PyTorch. Nothing that users run imports it."""
