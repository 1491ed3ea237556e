"""The standard's questions about dtypes and devices."""

from typing import TypeAlias

from nd._core import Device, DType, devices
from nd._errors import ArgumentError, Error

Kind: TypeAlias = DType | str | tuple[DType | str, ...]


def _named(*prefixes: str) -> frozenset[DType]:
    return frozenset(dtype for dtype in DType if dtype.name.startswith(prefixes))


_KINDS = {
    "bool": _named("bool"),
    "signed integer": _named("int"),
    "unsigned integer": _named("uint"),
    "integral": _named("int", "uint"),
    "real floating": _named("float", "bfloat"),
    "complex floating": _named("complex"),
    "numeric": _named("int", "uint", "float", "bfloat", "complex"),
}

# The standard has no floats of 16 bits, and a GPU has only the dtypes that networks use.
_NOT_STANDARD = _named("float16", "bfloat16")
_HOST_ONLY = _named("uint16", "uint32", "uint64", "complex")


def isdtype(dtype: DType, kind: Kind) -> bool:
    """Whether a dtype is the given one, of a kind such as "integral", or any of a tuple of them."""
    if not isinstance(dtype, DType):
        raise ArgumentError(f"isdtype: {dtype!r} is not one of nd's dtypes")
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, DType):
        return dtype == kind
    if kind not in _KINDS:
        raise Error(f"isdtype: the kinds are {list(_KINDS)}, but not {kind!r}")
    return dtype in _KINDS[kind]


class Info:
    """What the namespace can do."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 8}

    def default_device(self) -> Device:
        return Device()

    def devices(self) -> list[Device]:
        return devices()

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        return {
            "real floating": DType.float32,
            "complex floating": DType.complex64,
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(self, *, device: Device | None = None, kind: Kind | None = None) -> dict[str, DType]:
        absent = _NOT_STANDARD if str(device or "cpu") == "cpu" else _NOT_STANDARD | _HOST_ONLY
        return {
            dtype.name: dtype
            for dtype in DType
            if dtype not in absent and (kind is None or isdtype(dtype, kind))
        }
