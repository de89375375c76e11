"""Stored models on later rows: evaluation, comparison and promotion."""
