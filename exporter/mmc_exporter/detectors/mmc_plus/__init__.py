"""MMC+, the drift score of Merkow et al."""
