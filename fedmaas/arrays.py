"""Names for the array types in signatures. Shapes are stated where an array is declared."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bools: TypeAlias = NDArray[np.bool_]
Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Tensors: TypeAlias = dict[str, NDArray[Any]]
"""Named arrays, as safetensors stores them."""
