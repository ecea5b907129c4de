"""Matrices and solvers that know nothing of games."""
