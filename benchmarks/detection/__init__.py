"""How well the monitor finds incidents, and how often it cries wolf, beside other methods."""
