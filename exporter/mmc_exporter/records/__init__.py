"""The fields, and how a raw value becomes a typed one."""
