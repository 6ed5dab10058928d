"""Exact search over all the models of a scope."""
