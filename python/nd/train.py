"""Optimizers."""

from nd._core._train import *  # noqa: F403
