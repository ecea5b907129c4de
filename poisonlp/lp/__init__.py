"""Sparse programs and their solvers. Nothing here knows about games."""
