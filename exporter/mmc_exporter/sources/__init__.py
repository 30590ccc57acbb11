"""Rows from a SQL mirror or a file."""
