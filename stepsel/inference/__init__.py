"""Inference that allows for the selection, by running the same search again."""
