"""How exact the certificate's arithmetic is."""

# A gap within this share of the rewards that it sums is a tie, since rounding alone could have made it.
TIE = 1e-13
# An occupancy that differs by less than this many visits does not differ. It is what a solve leaves of a 0.
NEGLIGIBLE_VISITS = 1e-13
# A proof may miss what it proves by this share, which is far above rounding and far below any mistake.
AGREEMENT = 1e-7
# A solver leaves probabilities this small where it means 0.
NEGLIGIBLE_PROBABILITY = 1e-7
