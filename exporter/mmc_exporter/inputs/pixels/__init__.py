"""Decoding image files into header fields and pictures."""
