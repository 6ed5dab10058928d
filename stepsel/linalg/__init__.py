"""Factorise, update, rank. Arrays only. A matrix holds one data column in each of its rows."""
