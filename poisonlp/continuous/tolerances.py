"""The tolerances that decide a status, each with its reason. All are relative, so units do not matter."""

EPSILON = 2.0**-52
"""The spacing of floats."""

ROUNDING = 1e-14
"""What a short sum of floats can lose, beside the size of its terms."""

POLISHED = 1e-12
"""A residual that needs no further method. Sums over a large game lose more than ROUNDING."""

SOLVED = 1e-9
"""The residual of an equilibrium, beside the terms of each coordinate's own gradient."""

FLAT = 1e-10
"""An eigenvalue that counts as zero beside a unit diagonal. Below it, a solve keeps too few digits."""

ITERATED = 1e-4
"""The accuracy of an extreme eigenvalue of a large sparse matrix. More digits cost many more products."""

DIFFERENCED = 1e-6
"""The error of a Hessian that was found by finite differences."""

RESPONSE = 1e-6
"""How near its best response an action must be. Wider than SOLVED, so that a gradient's sign is clear."""

DISTINCT = 1e-5
"""Two equilibria that differ by less, in every coordinate, are one that was found twice."""

TYPED = 1e-5
"""A goal typed with six digits still counts as reached."""

PROVEN = 1e-6
"""The gap up to which an attack is optimal. Interior-point bounds are good to a hundredth of this."""

TIED = 1e-12
"""Two values of an objective that differ by less, beside the size of its terms, are equal."""

BINDING = 1e-9
"""A wall this close to a point, beside the size of the region, passes through it."""

DEPENDENT = 1e-5
"""A row this near the span of others repeats them. A solve for their prices loses the square of this."""

GROWTH = 1e3
"""How far terms that cancel may outgrow a problem's constants, and still excuse a residual."""

SEAM = 1e-10
"""How far apart two tiles of the shifts may be and still touch. A bound allows for what lies between."""

CONTENT = 1e-8
"""A non-victim this near its best response at a goal may only be rounding, and proves nothing."""

TRACED = 1e-4
"""How far autograd's slope may be from a differenced one. That is far closer, so more means a lost term."""

AGREEMENT = 1e-3
"""How far a caller's solver may leave actions from their equilibrium. Its tolerances account for less."""
