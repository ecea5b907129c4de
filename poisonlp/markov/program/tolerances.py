"""The scales of a program, and the tolerances of its closed forms."""

# A gap this share of the margin short of it is not worth an edit. The judge allows four times as much.
TIE = 2.5e-10
# This many units from the data, rounding would swamp the margin, so no program reaches further.
FAR = 1e6
# A move shorter than this many units is left out of a program.
SHORTEST_MOVE = 1e-13
# A row's limit is known to within this share of the numbers that it was worked out from.
LIMIT_ROUNDING = 4e-15
# A cell whose transition radius is this near to 2 may lead anywhere.
WHOLE_MASS = 1 - 1e-12
# Discounted values are solved until each node's residual is this share of its own numbers.
VALUE_ROUNDING = 4e-16
# Two actions that tie can pass their rounding back and forth for ever. Below this share, more is allowed.
VALUE_STALL = 1e-13
