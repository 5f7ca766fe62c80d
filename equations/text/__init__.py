"""Trees to and from text, and the names of columns."""
