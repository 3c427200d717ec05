"""Names for the arrays that signatures mention. Docstrings give the shapes."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Image: TypeAlias = NDArray[Any]
"""uint8: (rows, columns) grey, or (rows, columns, 3) blue, green, red."""
Index: TypeAlias = Array | tuple[slice, Array]
