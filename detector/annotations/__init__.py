"""Reading what labelling tools write, for training and for evaluation."""

from detector.annotations.dataset import Dataset, read_backgrounds, read_dataset

__all__ = ["Dataset", "read_backgrounds", "read_dataset"]
