"""Names for the array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Of any width. NumPy's stubs cannot follow arithmetic across the widths.
Ints = NDArray[Any]
Bools = NDArray[np.bool_]
