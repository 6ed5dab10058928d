"""Finding and treating multicollinearity."""
