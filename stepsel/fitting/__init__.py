"""Least-squares and GLM fits as plain records, and the way to and from statsmodels."""
