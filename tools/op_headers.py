"""Reads the declarations of the operator library from its C++ headers.

The headers are formatted by clang-format, so each declaration starts in the first column. Templates
and inline functions are not read.
"""

import keyword
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADERS = [
    *(ROOT / "include/braze" / name for name in ("primitives.h", "ops.h", "grad.h")),
    ROOT / "src/frontend/builder/private_primitives.h",
    *sorted((ROOT / "src/frontend/ops").glob("*.h")),
]
# After a declaration, this asks for a public function of that name. `.name` may give another.
MARK = "// braze.ops"

_ENUM = re.compile(r"^enum class (\w+) : \w+ \{(.*?)\};", re.MULTILINE | re.DOTALL)
_STRUCT = re.compile(r"^struct (\w+) \{\n(.*?)^\};", re.MULTILINE | re.DOTALL)
#: A callback that has a default, which Python leaves as it is.
_CALLBACK_FIELD = re.compile(r"^  std::function<.*> \w+ = \{\};\n", re.MULTILINE)
_ALIAS = re.compile(r"^using (\w+) = (.*);", re.MULTILINE)
_FUNCTION = re.compile(
    r"(?P<comment>(?:^///.*\n)*)"
    r"^(?P<result>\w[\w:<>, ]*)\s(?P<name>\w+)\((?P<parameters>(?:[^;{]|\{\})*)\);"
    rf"(?P<mark> +{re.escape(MARK)}(?:\.(?P<public_name>\w+))?)?",
    re.MULTILINE,
)
_VARIABLE = re.compile(r"(?P<type>.+?) (?P<name>\w+)(?: = (?P<default>.+))?")


@dataclass(frozen=True)
class Variable:
    """A parameter or a field. Its type has no `const` or `&` if it is passed that way."""

    type: str
    name: str
    default: str | None


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    parameters: list[Variable]
    comment: str
    public_name: str | None


@dataclass(frozen=True)
class Library:
    enums: dict[str, list[str]]
    structs: dict[str, list[Variable]]
    aliases: dict[str, str]
    functions: list[Function]


def split_list(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    items, depth = [""], 0
    for character in text:
        depth += (character in "<(") - (character in ">)")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [" ".join(item.split()) for item in items if item.strip()]


def _variable(text: str) -> Variable:
    found = _VARIABLE.fullmatch(" ".join(text.split()))
    if found is None:
        return Variable(text, "", None)
    if keyword.iskeyword(found["name"]):
        raise ValueError(f"'{text.strip()}' needs another name, since Python reserves that one")
    return Variable(re.sub(r"^const (.*)&$", r"\1", found["type"]), found["name"], found["default"])


def _without_comments(text: str) -> str:
    return re.sub(r"//.*", "", text)


def _function(found: re.Match[str]) -> Function:
    return Function(
        found["name"],
        found["result"],
        [_variable(text) for text in split_list(found["parameters"])],
        " ".join(found["comment"].replace("///", "").split()),
        (found["public_name"] or found["name"]) if found["mark"] else None,
    )


def read_library(text: str) -> Library:
    """An overloaded name is left out, since Python has no overloads."""
    functions = [_function(found) for found in _FUNCTION.finditer(text)]
    counts = Counter(function.name for function in functions)
    functions = [function for function in functions if counts[function.name] == 1]
    if sum(function.public_name is not None for function in functions) != text.count(MARK):
        raise ValueError(f"'{MARK}' has to follow a declaration whose name is not overloaded")
    return Library(
        {name: split_list(_without_comments(body)) for name, body in _ENUM.findall(text)},
        {
            name: [_variable(field) for field in _without_comments(body).split(";")[:-1]]
            for name, body in _STRUCT.findall(_CALLBACK_FIELD.sub("", text))
        },
        dict(_ALIAS.findall(text)),
        functions,
    )
