"""Plots. matplotlib is an extra, and loads on first use. Each function takes axes and returns them."""
