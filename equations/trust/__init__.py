"""What to say of an answer: its final fit, its rivals and the verdict."""
