"""What a trained detector consists of, and its file."""

from detector.model.model import Model, model_path, shipped_model

__all__ = ["Model", "model_path", "shipped_model"]
