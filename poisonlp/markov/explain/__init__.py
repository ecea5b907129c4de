"""What lies behind an answer: its assumptions, coverage, limits, prices, blockers and remedies."""
