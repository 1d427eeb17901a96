"""What the real NVRTC makes of the fusion workloads: no spills, and 128-bit accesses."""

import math
import re
import struct
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest

import braze
from braze.gpu_check.cases import WORKLOAD_DTYPES, Case
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS

ACCESS = re.compile(r"\b(?:ld|st)\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s.*\[(%\w+)")

# Inputs that give one element to a thread's whole vector. The dump calls input i "ti".
PER_CHANNEL = {"group_norm_silu": ("t1", "t2"), "channels_last_scale_add": ("t2",)}
# Rows that need not start on 16 bytes.
UNEVEN_ROWS = {"laplace_kl": 500, "lstm_gates": 650}


@pytest.fixture(
    scope="module",
    params=[
        (Case(name, dtype), architecture)
        for name in FUSION_WORKLOADS
        for dtype in WORKLOAD_DTYPES
        for architecture in ("sm_80", "sm_90")
    ],
    ids=lambda param: "{} {}".format(*param),
)
def code(request, emulated_cuda, tmp_path_factory):
    """The kernels, their source, and the real PTX and assembler's report."""
    case, architecture = request.param
    folder = tmp_path_factory.mktemp("dump")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAZE_DUMP", str(folder))
        patch.delenv("BRAZE_EMULATOR_SKIP_NVRTC", raising=False)
        braze.compile(case.model(), target=f"cuda:{architecture}")
    texts = {
        kind: next(folder.glob(f"*code.{kind}")).read_text() for kind in ("cu", "ptx", "ptxas")
    }
    assert f".target {architecture}" in texts["ptx"]
    fusion = next(folder.glob("*_fusion.txt")).read_text()
    return SimpleNamespace(case=case, fusion=fusion, **texts)


def parameters_by_kernel(source):
    """Each parameter's name, in order."""
    signatures = re.findall(r"__global__ .* (\w+)\(\n((?:.*\n)*?.*\) \{)", source)
    return {
        kernel: re.findall(r"^ .*?(\w+)(?:,|\) \{)", text, re.MULTILINE)
        for kernel, text in signatures
    }


def access_widths(ptx, kernel, parameters):
    """For each buffer, the bits that its global loads and stores move at once."""
    body = re.search(rf"\.entry {kernel}\(.*?^\}}$", ptx, re.DOTALL | re.MULTILINE)[0]
    buffer_of = {
        register: parameters[int(index)]
        for register, index in re.findall(r"ld\.param\.[bu]64\s+(%\w+), \[\w+_(\d+)\]", body)
    }
    # An address is a parameter plus offsets. A loop's may be set below its use, so repeat.
    steps = re.findall(r"(?:cvta\S+|add\.s64|mov\.[bu]64)\s+(%\w+), (.*);", body)
    while found := {
        target: buffer_of[source]
        for target, sources in steps
        for source in sources.split(", ")
        if source in buffer_of and target not in buffer_of
    }:
        buffer_of |= found
    widths = defaultdict(set)
    for lanes, bits, address in ACCESS.findall(body):
        widths[buffer_of[address]].add(int(lanes or 1) * int(bits))
    return widths


def test_nothing_spills(code):
    frames = re.findall(r"Function properties for (\w+)\n.*?(\d+ bytes stack frame.*)", code.ptxas)
    assert {name for name, _ in frames} >= set(parameters_by_kernel(code.cu)) != set()
    clean = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert [(name, frame) for name, frame in frames if frame != clean] == []


def tensors_by_kernel(fusion):
    """For each kernel, the (name, dtype, innermost size) of the tensor behind each buffer."""
    tensors = {
        t[0]: t for t in re.findall(r"^(t\d+): (\w+)\[(?:.*, )?(.*)\]", fusion, re.MULTILINE)
    }
    return {
        kernel: [tensors[name] for name in arguments.split(", ")]
        for kernel, arguments in re.findall(r"^launch (\w+)\((.*?)\)", fusion, re.MULTILINE)
    }


def is_one_a_team(source, kernel, buffer):
    """Whether a whole team of threads stores one element of the buffer, as for a row's sum."""
    body = re.search(rf" {kernel}\(\n.*?^\}}$", source, re.DOTALL | re.MULTILINE)[0]
    return re.search(rf"^  if \(member == 0\) {buffer}\[", body, re.MULTILINE) is not None


def contiguous_accesses(code):
    """(variant, tensor, element size, widths) for long rows of floats in aligned variants."""
    variants = parameters_by_kernel(code.cu)
    for kernel, tensors in tensors_by_kernel(code.fusion).items():
        family = [name for name in variants if name.startswith(f"{kernel}_aligned")]
        for index, (tensor, dtype, row) in enumerate(tensors):
            is_long = row == "seq" or (row.isdigit() and int(row) >= 32)
            if not is_long or "float" not in dtype or tensor in PER_CHANNEL.get(code.case.name, ()):
                continue
            assert family, f"{kernel} has no aligned variant"
            for variant in family:
                parameters = variants[variant]
                is_picking_labels = code.case.name == "cross_entropy" and "fault" in parameters
                if not is_picking_labels and not is_one_a_team(code.cu, variant, parameters[index]):
                    widths = access_widths(code.ptx, variant, parameters)[parameters[index]]
                    yield variant, tensor, int(dtype[-2:]) // 8, widths


def test_aligned_variants_move_128_bits_at_a_time(code):
    accesses = list(contiguous_accesses(code))
    assert accesses
    row = UNEVEN_ROWS.get(code.case.name, 16)
    for variant, tensor, size, widths in accesses:
        possible = 8 * math.gcd(16, row * size)
        if possible == 128:
            assert widths == {128}, (variant, tensor)
        else:  # The row's tail goes element by element.
            assert max(widths) >= possible, (variant, tensor)


def test_an_artifact_holds_the_real_cubin_byte_for_byte(run_program, monkeypatch):
    monkeypatch.delenv("BRAZE_NVRTC", raising=False)
    Path("model.onnx").write_bytes(Case("swiglu", "float32").model())
    run_program(
        "python/braze/__main__.py", "compile", "model.onnx", "--target=cuda:sm_90", "-o", "model.so"
    )
    artifact = Path("model.so").read_bytes()
    cubin = artifact[artifact.index(b"\x7fELF", 1) :]
    machine, sections, entry_size, names_entry = struct.unpack_from("<18xH20xQ10xH2xH", cubin)
    start, size = struct.unpack_from("<24xQQ", cubin, sections + names_entry * entry_size)
    assert machine == 190  # EM_CUDA
    assert b".text.map0_general" in cubin[start : start + size].split(b"\0")
