"""A review: which cases a radiologist should re-read, and what the reads say of the model. No store, clock or config.

docs/review.md gives the method.
"""
