"""Loading and saving ONNX models."""

from nd._core._onnx import *  # noqa: F403
