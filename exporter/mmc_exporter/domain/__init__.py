"""The ideas that every other package shares, and how a raw value becomes a typed one."""
