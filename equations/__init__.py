"""Problem data, expressions, fitting and scoring."""
