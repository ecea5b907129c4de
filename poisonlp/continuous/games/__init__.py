"""The games: their kinds, constraints, files and welfare functions."""
