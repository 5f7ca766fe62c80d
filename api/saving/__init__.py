"""A run on disk: finished, in progress, or in an earlier format."""
