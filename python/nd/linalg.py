"""Linear algebra on the last two axes, with any others as a batch."""

from nd._core import matmul as matmul
from nd._core import matrix_transpose as matrix_transpose
from nd._core import tensordot as tensordot
from nd._core import vecdot as vecdot
from nd._core._linalg import *  # noqa: F403
