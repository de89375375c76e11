"""Runs training jobs from the queue."""
