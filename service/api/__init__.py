"""HTTP only: routes, guards and pages."""
