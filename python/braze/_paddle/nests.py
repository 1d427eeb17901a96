"""Arguments and results that nest: lists, tuples, dicts and dataclasses."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any


def is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([map_leaves(change, item) for item in value])
    if not isinstance(value, dict) and not is_dataclass(value):
        return change(value)
    result = copy.copy(value)
    if isinstance(value, dict):
        for key, item in value.items():
            result[key] = map_leaves(change, item)
    if is_dataclass(value):
        for field in dataclasses.fields(value):
            object.__setattr__(result, field.name, map_leaves(change, getattr(value, field.name)))
    return result
