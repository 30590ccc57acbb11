"""The sketch gate of Wu et al., which rejects images that resemble none in the reference."""
