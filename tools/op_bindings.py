"""Derives Python's view of the operator library from its C++ headers.

Each function becomes a method of `_native.Value`, if Python has all of its types. The build writes
those bindings with `--bindings`. Without that option, this rewrites their stub and `braze.ops`.
"""

import argparse
import ast
import re
import textwrap
from pathlib import Path

from op_headers import HEADERS, ROOT, Function, Library, Variable, read_library, split_list

PACKAGE = ROOT / "python/braze"
NOTICE = "Written by tools/op_bindings.py, from the headers of the operator library. Do not edit."
# The public functions that do more than pass their arguments on.
HAND_WRITTEN = ("_ops", "_windows")
METHOD_NAMES = {f"reduce_{name}": name for name in ("sum", "prod", "min", "max")}
LINE_LENGTH = 100

_PLAIN_TYPES = {"bool": "bool", "int": "int", "int64_t": "int", "double": "float"}
_TENSOR_TYPES = ("Value", "Operand")


class UnboundTypeError(Exception):
    """Python has nothing for a C++ type."""


def python_type(library: Library, cpp: str, *, is_given: bool) -> str:
    """The annotation for a value that Python gives to C++, or else for one that it gets back."""

    def of(inner: str) -> str:
        return python_type(library, inner, is_given=is_given)

    cpp = {"Shape": "std::vector<Dim>", "Index": "Dim", **library.aliases}.get(cpp, cpp)
    if found := re.fullmatch(r"std::(vector|optional|variant|pair)<(.*)>", cpp):
        parts = [of(part) for part in split_list(found[2])]
        return {
            "vector": f"{'Sequence' if is_given else 'list'}[{parts[0]}]",
            "optional": f"{parts[0]} | None",
            "variant": " | ".join(parts),
            "pair": f"tuple[{', '.join(parts)}]",
        }[found[1]]
    if is_given and cpp in ("Dim", "Operand"):
        return "Dim | int" if cpp == "Dim" else "Value | float"
    for field in library.structs.get(cpp, []):
        python_type(library, field.type, is_given=False)
    if cpp in ("Value", "Dim", "DType", *library.enums, *library.structs):
        return cpp
    if cpp in _PLAIN_TYPES:
        return _PLAIN_TYPES[cpp]
    raise UnboundTypeError(cpp)


def is_bound(library: Library, result: str, parameters: list[Variable]) -> bool:
    try:
        python_type(library, result, is_given=False)
        for parameter in parameters:
            python_type(library, parameter.type, is_given=True)
    except UnboundTypeError:
        return False
    return True


def bound_structs(library: Library) -> dict[str, list[Variable]]:
    return {name: fields for name, fields in library.structs.items() if is_bound(library, name, [])}


def bound_functions(library: Library) -> list[Function]:
    return [f for f in library.functions if is_bound(library, f.result, f.parameters)]


def is_method(function: Function) -> bool:
    return bool(function.parameters) and function.parameters[0].type in _TENSOR_TYPES


def member_name(enumerator: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", enumerator).lower()


def _arguments(variables: list[Variable]) -> list[str]:
    """nanobind's names and defaults."""

    def default(variable: Variable) -> str:
        if variable.default != "{}":
            return f" = {variable.default}" if variable.default else ""
        return " = nb::none()" if variable.type.startswith("std::optional") else " = nb::tuple()"

    return [f'nb::arg("{variable.name}"){default(variable)}' for variable in variables]


def _binding(function: Function) -> str:
    own = function.parameters[is_method(function) :]
    declared = [f"const Value& {function.parameters[0].name}"] if is_method(function) else []
    passed = [function.parameters[0].name] if is_method(function) else []
    for parameter in own:
        is_operand = parameter.type == "Operand"
        declared.append(f"const {'nb::handle' if is_operand else parameter.type}& {parameter.name}")
        passed.append(f"operand_of({parameter.name})" if is_operand else parameter.name)
    call = f"[]({', '.join(declared)}) {{ return braze::{function.name}({', '.join(passed)}); }}"
    name = METHOD_NAMES.get(function.name, function.name)
    parts = ", ".join([f'"{name}"', call, *_arguments(own)])
    return f"value.{'def' if is_method(function) else 'def_static'}({parts});"


def bindings(library: Library) -> str:
    statements = []
    for name, enumerators in library.enums.items():
        values = "".join(f'.value("{member_name(e)}", {name}::{e})' for e in enumerators)
        statements.append(f'nb::enum_<{name}>(module, "{name}"){values};')
    for name, fields in bound_structs(library).items():
        maker = ", ".join([f"nb::init<{', '.join(f.type for f in fields)}>()", *_arguments(fields)])
        readers = "".join(f'.def_ro("{field.name}", &{name}::{field.name})' for field in fields)
        statements.append(f'nb::class_<{name}>(module, "{name}").def({maker}){readers};')
    statements += map(_binding, bound_functions(library))
    included = [str(header).split("/include/")[-1].split("/src/")[-1] for header in HEADERS]
    return "\n".join(
        [
            f"// {NOTICE}",
            *(f'#include "{header}"' for header in ["operators.h", *included]),
            "namespace braze::python {",
            "namespace nb = nanobind;",
            "void bind_operators(nb::module_& module, nb::class_<Value>& value) {",
            *(f"  {statement}" for statement in statements),
            "}",
            "}  // namespace braze::python\n",
        ]
    )


def _signature(indent: str, name: str, parameters: list[str], ending: str) -> str:
    """Laid out as ruff would."""
    joined, inner = ", ".join(parameters), indent + "    "
    if len(line := f"{indent}def {name}({joined}){ending}") <= LINE_LENGTH:
        return line
    if len(inner + joined) > LINE_LENGTH:
        joined = f",\n{inner}".join(parameters) + ","
    return f"{indent}def {name}(\n{inner}{joined}\n{indent}){ending}"


def stub(library: Library) -> str:
    def declared(variables: list[Variable]) -> list[str]:
        return [
            f"{v.name}: {python_type(library, v.type, is_given=True)}{' = ...' * bool(v.default)}"
            for v in variables
        ]

    lines = [f"# {NOTICE}", "", "from collections.abc import Sequence", "from enum import Enum", ""]
    lines += ["from braze._native import Dim, DType, Value"]
    for name, enumerators in library.enums.items():
        lines += ["", f"class {name}(Enum):"]
        lines += [f"    {member_name(e)} = {number}" for number, e in enumerate(enumerators)]
    for name, fields in bound_structs(library).items():
        lines += ["", f"class {name}:"]
        lines += [f"    {f.name}: {python_type(library, f.type, is_given=False)}" for f in fields]
        lines += [_signature("    ", "__init__", ["self", *declared(fields)], " -> None: ...")]
    lines += ["", "class Operators:"]
    for function in bound_functions(library):
        parameters = declared(function.parameters)
        if is_method(function):
            parameters[0] = "self"
        else:
            lines.append("    @staticmethod")
        ending = f" -> {python_type(library, function.result, is_given=False)}: ..."
        name = METHOD_NAMES.get(function.name, function.name)
        lines.append(_signature("    ", name, parameters, ending))
    return "\n".join(lines) + "\n"


def _wrapper(function: Function) -> str:
    """Tensors come first, and then numbers. Any other parameter has to keep its default."""
    tensors = [p for p in function.parameters if p.type in _TENSOR_TYPES]
    numbers = [p for p in function.parameters if p.type in _PLAIN_TYPES]
    shown = tensors + numbers
    if (
        function.result != "Value"
        or not tensors
        or function.parameters[: len(shown)] != shown
        or not all(parameter.default for parameter in function.parameters[len(shown) :])
    ):
        raise ValueError(f"{function.name} is not plain: write its wrapper in python/braze/_ops.py")

    def declared(parameter: Variable) -> str:
        default = {"true": "True", "false": "False"}.get(parameter.default or "", parameter.default)
        annotation = _PLAIN_TYPES.get(parameter.type, parameter.type)
        return f"{parameter.name}: {annotation}" + (f" = {default}" if default else "")

    lines = [_signature("", str(function.public_name), list(map(declared, shown)), " -> Value:")]
    if function.comment:
        text = textwrap.wrap(f'"""{function.comment}"""', LINE_LENGTH - 4)
        lines += [f"    {line}" for line in text]
        if len(text) > 1:
            lines[-1:] = [lines[-1].removesuffix('"""'), '    """']
    operands = ", ".join(p.name for p in tensors)
    passed = [f"_native.Value.{function.name}", f"[{operands}]", *(p.name for p in numbers)]
    return "\n".join([*lines, f"    return apply({', '.join(passed)})"])


def public_module(library: Library) -> str:
    plain = sorted((f for f in library.functions if f.public_name), key=lambda f: f.name)
    names = [str(function.public_name) for function in plain]
    imports = {"_value": ["Operand", "Value", "apply"]}
    for module in HAND_WRITTEN:
        body = ast.parse((PACKAGE / f"{module}.py").read_text()).body
        defined = [node.name for node in body if isinstance(node, ast.FunctionDef)]
        imports[module] = sorted(name for name in defined if not name.startswith("_"))
        names += imports[module]

    def listed(items: list[str]) -> str:
        return "".join(f"    {item},\n" for item in items)

    text = (
        '"""Functions of `braze.Value`. Those that NumPy has behave as there, and the rest as in '
        f'PyTorch."""\n\n# {NOTICE}\n\nfrom braze import _native\n'
    )
    for module, imported in sorted(imports.items()):
        text += f"from braze.{module} import (\n{listed(imported)})\n"
    quoted = [f'"{name}"' for name in sorted(names)]
    text += f"\n__all__ = [\n{listed(quoted)}]\n"
    return text + "".join(f"\n\n{_wrapper(function)}\n" for function in plain)


def current_library() -> Library:
    return read_library("".join(header.read_text() for header in HEADERS))


def python_files(library: Library) -> dict[Path, str]:
    return {PACKAGE / "_operators.pyi": stub(library), PACKAGE / "ops.py": public_module(library)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bindings", type=Path, help="the C++ file to write")
    path = parser.parse_args().bindings
    library = current_library()
    for file, text in ({path: bindings(library)} if path else python_files(library)).items():
        file.write_text(text)


if __name__ == "__main__":
    main()
