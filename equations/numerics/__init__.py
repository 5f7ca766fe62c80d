"""Evaluating and fitting trees: the compiled kernel, starts and errors."""
