"""A trained thing that takes named columns."""
