"""The exceptions of nd. Each message names the call and the cause."""

import re

__all__ = [
    "ArgumentError",
    "Error",
    "IndexingError",
    "NoSuchWorkspaceError",
    "OutOfMemoryError",
    "StaleArrayError",
    "WorkspaceError",
    "WorkspaceFullError",
]


class Error(ValueError):
    """Any bad input, and the base of the others."""


class ArgumentError(Error, TypeError):
    """A call has too many or too few arguments, or one of a wrong type."""


class IndexingError(Error, IndexError):
    """A subscript does not suit its array."""


class OutOfMemoryError(Error, MemoryError):
    """The system refused memory. Nothing was changed."""


class WorkspaceError(Error):
    """A workspace was configured or used in a way that cannot work."""


class StaleArrayError(WorkspaceError):
    """An array was used after the end of the scope that made it."""


class NoSuchWorkspaceError(WorkspaceError):
    """The thread has no workspace with the given id."""


class WorkspaceFullError(WorkspaceError):
    """A request was refused by the spill policy "fail", or by a memory limit."""


for _name in __all__:
    globals()[_name].__module__ = "nd"  # as tracebacks then call it

# The core's messages advise in C++'s words.
_IN_PYTHON = {
    "Pass several as {a, b}": "A layer of your own passes input_count to Layer.__init__",
    ", or read it with data<const T>()": ". Lending it to NumPy or PyTorch counts as writing",
    ', as in `nd::Sublayer<nd::Dense> dense = addLayer("dense", nd::Dense{4, 4})`': "",
    ", or a graph with addLayers": "",
    "training = true": "training=True",
    "setRequiresGrad(false)": "set_requires_grad(False)",
    "NoGrad": "no_grad()",
    "addLayer": "add_layer",
    "addParameter": "add_parameter",
    "gradientOf": "gradient_of",
    "leverageTo": "leverage_to",
    "setRequiresGrad": "set_requires_grad",
    "stopGradient": "stop_gradient",
    "withGradient<Derivatives::All>": "all_derivatives=True",
    "zeroGrad": "zero_grad",
}
_WORDS_OR_QUOTATION = "|".join([*map(re.escape, _IN_PYTHON), '"[^"]*"'])


def reworded(message: str) -> str:
    """What is in quotes is the user's, and stays."""
    return re.sub(_WORDS_OR_QUOTATION, lambda found: _IN_PYTHON.get(found[0], found[0]), message)
