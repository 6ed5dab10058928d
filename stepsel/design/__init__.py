"""Terms and data to fixed rows, weights and columns by term."""
