"""Finding, checking and analysing equilibria."""
