"""Errors that a program written for onnxruntime catches, whichever of its types it names."""

import functools
import sys

from braze._native import Error

_ONNXRUNTIME = "onnxruntime.capi.onnxruntime_pybind11_state"


@functools.cache
def also(kind: type[Exception]) -> type[Error]:
    """A `braze.Error` that is a `kind` too."""

    def reduce(error: Error) -> tuple[object, ...]:
        # A worker process pickles what it raises, and this class cannot be imported.
        return _rebuilt, (kind, error.args)

    return type(kind.__name__, (Error, kind), {"__module__": "braze", "__reduce__": reduce})


def _rebuilt(kind: type, arguments: tuple[object, ...]) -> Error:
    return also(kind)(*arguments)


def as_onnxruntime(name: str, message: object) -> Error:
    """An error that is also onnxruntime's `name`, if the program has imported that package."""
    theirs = sys.modules.get(_ONNXRUNTIME)
    return (also(getattr(theirs, name)) if theirs else Error)(str(message))
