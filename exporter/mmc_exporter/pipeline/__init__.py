"""One catch-up pass, and its schedule."""
