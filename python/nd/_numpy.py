"""What NumPy's ufuncs do with nd's arrays."""

from typing import Any

import numpy as np

from nd._core import Array

# With a NumPy array on the left, an operator comes here as its ufunc. It must stay nd's, or the
# gradient of the right side would be lost.
_REFLECTED = {
    "add": "radd",
    "subtract": "rsub",
    "multiply": "rmul",
    "divide": "rtruediv",
    "floor_divide": "rfloordiv",
    "remainder": "rmod",
    "power": "rpow",
    "matmul": "rmatmul",
    "bitwise_and": "rand",
    "bitwise_or": "ror",
    "bitwise_xor": "rxor",
    "left_shift": "rlshift",
    "right_shift": "rrshift",
    "equal": "eq",
    "not_equal": "ne",
    "less": "gt",
    "less_equal": "ge",
    "greater": "lt",
    "greater_equal": "le",
}


def _read(value: object) -> object:
    return value._read_by_numpy() if isinstance(value, Array) else value


def apply_ufunc(ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Any other ufunc is NumPy's own, on views. So is one that writes to an array, as += does."""
    name = _REFLECTED.get(ufunc.__name__)
    if (
        name
        and method == "__call__"
        and not kwargs
        and isinstance(inputs[0], np.ndarray | np.generic)
    ):
        return getattr(inputs[1], f"__{name}__")(inputs[0])
    options = {key: _read(value) for key, value in kwargs.items()}
    if "out" in options:
        options["out"] = tuple(x if x is None else np.asanyarray(x) for x in kwargs["out"])
    first, *others = inputs
    first = np.asanyarray(first) if method == "at" else _read(first)
    return getattr(ufunc, method)(first, *map(_read, others), **options)
