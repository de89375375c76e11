"""Bytes to typed columns to a matrix. Knows no trees."""
