"""Turning pictures into embeddings, and fine-tuning an encoder. No other package imports torch."""
