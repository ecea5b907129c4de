"""A user's log as a model, and a result as a poisoned log."""
