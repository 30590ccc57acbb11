"""How well the model does against labels."""
