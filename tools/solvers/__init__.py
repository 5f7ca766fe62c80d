"""Numerical solvers: they return evidence and candidate equations."""
