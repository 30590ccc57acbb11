"""A simulated hospital."""
