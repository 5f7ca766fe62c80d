"""The state, the nodes, the wiring of each method, and the trace."""
