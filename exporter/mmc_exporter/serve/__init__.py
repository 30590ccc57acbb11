"""The daemon: its schedule, HTTP server, metrics and pages."""
