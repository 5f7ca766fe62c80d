"""The nodes that methods are built from. Each takes the state and the Search."""
