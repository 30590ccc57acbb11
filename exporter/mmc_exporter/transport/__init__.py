"""The optimal transport solver: Wasserstein-1 distances between two sets of vectors."""
