"""Bandit learners under attack."""
