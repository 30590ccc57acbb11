"""Image files, encoders and fine-tuning: the only place that imports torch."""
