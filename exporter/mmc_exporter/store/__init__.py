"""Tables and queries: the only place that writes SQL for our own data."""
