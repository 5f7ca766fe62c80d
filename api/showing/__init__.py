"""A run for the eye: progress, summaries, plots and the report."""
