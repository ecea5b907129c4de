"""Choosing the shift, with a bound on what any shift can do."""
