"""The structured solver: an interior-point method that reduces each Newton system to the shared variables."""
