"""The models, results and functions that users call. Thin."""
