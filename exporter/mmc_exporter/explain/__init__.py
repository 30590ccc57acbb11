"""What changed, where and since when, and the verdict on a model."""
