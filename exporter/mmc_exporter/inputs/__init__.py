"""What is read from the hospital: rows from its tables, and pixels from its image files."""
