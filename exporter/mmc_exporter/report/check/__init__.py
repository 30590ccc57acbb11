"""What `check` finds in a source, and what it says of that."""
