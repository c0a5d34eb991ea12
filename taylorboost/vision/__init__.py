"""Pictures, video, boxes, channels and Haar features. Knows nothing of boosting."""
