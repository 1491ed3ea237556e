"""Discrete Fourier transforms of any length."""

from nd._core._fft import *  # noqa: F403
