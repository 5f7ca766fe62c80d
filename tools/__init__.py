"""What the model can call: diagnostics, solvers, analysis code and users' own functions."""
