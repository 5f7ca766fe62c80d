"""The population, the operator policy, memory, access to models, and reading their replies."""
