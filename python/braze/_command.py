"""Runs the `braze` command. The native one does all but compile a torch.export file."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, get_args

import numpy as np

from braze import _compiler, _exported, _native
from braze._native import Error
from braze._workers import own_command

_REFUSAL, _USAGE = 1, 2
# For each command that needs more than an artifact, the function that does its work.
_FUNCTIONS = {"check": "braze.check", "tune": "braze.tune", "schedule": "braze.schedules"}


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(message)


def _run_native(words: Sequence[str]) -> int:
    return _native.run_cli([b"braze", *map(os.fsencode, words)], own_command())


def _dim(text: str) -> tuple[str, _compiler.DimRange]:
    name, _, sizes = text.rpartition("=")
    ends = [end.strip() for end in sizes.split(":")]
    if not name or len(ends) > 2 or ends == [""] or not all(e.isdecimal() for e in ends if e):
        raise argparse.ArgumentTypeError(f"expected NAME=SIZE or NAME=MIN:MAX, got '{text}'")
    return name, (int(ends[0]) if ends[0] else None, int(ends[-1]) if ends[-1] else None)


def _constant(text: str) -> tuple[str, Any]:
    name, _, value = text.rpartition("=")
    try:
        return name, np.load(value) if value.endswith(".npy") else np.array(json.loads(value))
    except (OSError, ValueError, EOFError) as error:
        raise argparse.ArgumentTypeError(f"cannot read '{text}' as NAME=VALUE: {error}") from error


def _parser() -> _Parser:
    """Takes the options that docs/cli.md lists for models, and those that name other files."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("--target", action="append", default=[])
    add("--precision", choices=get_args(_compiler.Precision), default="exact")
    add("--tf32", action="store_true")
    add("--dim", action="append", type=_dim, default=[])
    add("--const", action="append", type=_constant, default=[])
    for option in ("--grad", "--outputs", "--override"):
        add(option, action="extend", type=lambda names: names.split(","), default=[])
    records = parser.add_mutually_exclusive_group()
    records.add_argument("--records")
    records.add_argument("--no-records", dest="records", action="store_const", const="")
    add("--schedules")
    add("-o", "--output")
    add("--inputs")
    add("--trace")
    return parser


def _compile(model: str, options: argparse.Namespace, artifact: str) -> str:
    """Saves the artifact, and says what it holds."""
    start = time.perf_counter()
    try:
        schedules = Path(options.schedules).read_text() if options.schedules else ""
    except (OSError, UnicodeError) as error:
        raise Error(f"{options.schedules}: cannot read: {error}") from error
    targets = ["".join(target.split()) for target in options.target]
    executable = _compiler.compile(
        model,
        target=",".join(targets) or "native",
        precision=options.precision,
        dims=dict(options.dim),
        grad=options.grad,
        constants=dict(options.const),
        outputs=options.outputs,
        override=options.override,
        allow_tf32=options.tf32,
        records=options.records,
        schedules=schedules,
    )
    executable.save(artifact)
    counts = (executable.op_count, "op"), (len(executable.kernels or ()), "kernel")
    held = " in ".join(f"{n} {noun}{'' if n == 1 else 's'}" for n, noun in counts)
    made_for = " and ".join(targets) if len(targets) > 1 else executable.target
    return f"{held}, compiled in {time.perf_counter() - start:.2f} s for {made_for}"


def _protect_sources(model: str, options: argparse.Namespace) -> None:
    sources = {"model": model, "tuning records": options.records, "schedules": options.schedules}
    for output in filter(None, (options.output, options.trace)):
        for what, source in sources.items():
            if source and os.path.realpath(source) == os.path.realpath(output):
                raise Error(f"the output would replace the {what}")


def _run_on_export(command: str, model: str, options: argparse.Namespace, rest: list[str]) -> int:
    _protect_sources(model, options)
    files = {"--output": options.output, "--inputs": options.inputs, "--trace": options.trace}
    if command == "compile":
        if unexpected := [*rest, *(name for name in ("--inputs", "--trace") if files[name])]:
            raise _UsageError(f"compile does not take {' '.join(unexpected)}")
        if not options.output:
            raise _UsageError("--output is required")
        print(_native.visible(f"{options.output}: {_compile(model, options, options.output)}"))
        return 0
    if command not in ("run", "bench"):
        other = f", but {_FUNCTIONS[command]} in Python does" if command in _FUNCTIONS else ""
        raise Error(f"`braze {command}` does not take a torch.export file{other}")
    if command == "bench" and not options.inputs:
        raise Error("timing a torch.export file needs --inputs")
    with tempfile.TemporaryDirectory() as folder:
        artifact = str(Path(folder, Path(model).stem + ".so"))
        _compile(model, options, artifact)
        given = [f"{name}={file}" for name, file in files.items() if file]
        return _run_native([command, artifact, *given, *rest])


def run(words: Sequence[str]) -> int:
    """Returns the exit status, as the native command does."""
    if not any(map(_exported.is_exported, words[1:])) or {"-h", "--help"} & set(words):
        return _run_native(words)
    try:
        options, rest = _parser().parse_known_args(words[1:])
        model = next(filter(_exported.is_exported, rest), None)
        if model is None:
            return _run_native(words)
        rest.remove(model)
        return _run_on_export(words[0], model, options, rest)
    except _UsageError as error:
        print(_native.visible(str(error)), file=sys.stderr)
        print("Run with --help for more information.", file=sys.stderr)
        return _USAGE
    except (Error, MemoryError) as error:
        cause, prefix = str(error) or "out of memory", _native.visible(f"{model}: ")
        print(f"braze: {prefix}{cause.removeprefix(prefix)}", file=sys.stderr)
        return _REFUSAL
