"""`labeller score`: how well a labeller agrees with a site's own labels."""
