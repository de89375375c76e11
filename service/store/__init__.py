"""All SQL: datasets, jobs, models and aliases."""
