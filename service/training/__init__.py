"""A job's request and rows to a model: plan, fit, assess, save."""
