"""A tensor engine whose arrays live in memory workspaces.

This is a namespace of the Python array API standard, with gradients, layers and ONNX models.
"""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from nd import fft as fft
from nd import linalg as linalg
from nd import onnx as onnx
from nd import train as train
from nd._compile import Compiled as Compiled
from nd._compile import compile as compile
from nd._core import *  # noqa: F403
from nd._core import DType, _version
from nd._errors import *  # noqa: F403
from nd._inspection import Info as _Info
from nd._inspection import isdtype as isdtype

__version__ = _version
__array_api_version__ = "2024.12"
__array_namespace_info__ = _Info
newaxis = None

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128
