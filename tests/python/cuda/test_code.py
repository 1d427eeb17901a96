"""What the real NVRTC makes of the fusion workloads: passes, spills, accesses, instructions."""

import math
import re
import struct
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from cuda_code import ARCHITECTURES, compile_for
from gpu_race import READ_TWICE

from braze.gpu_check.cases import WORKLOAD_DTYPES, Case
from braze.gpu_check.fusion_workloads import FUSION_WORKLOADS

ACCESS = re.compile(r"\b(?:ld|st)\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s.*\[(%\w+)")

# Inputs that give one element to a thread's whole vector. The dump calls input i "ti".
PER_CHANNEL = {"group_norm_silu": ("t1", "t2"), "channels_last_scale_add": ("t2",)}
# Rows that need not start on 16 bytes.
UNEVEN_ROWS = {"laplace_kl": 500, "lstm_gates": 650}
# An H100 issues 128 instructions a cycle on each of 132 multiprocessors, at 1.755 GHz. A copy moves
# 3 TB/s, and the target is 85% of that.
INSTRUCTIONS_PER_BYTE = 128 * 132 * 1.755e9 / (0.85 * 3e12)
# The 16-byte accesses to large tensors, in the workloads whose kernels have no loop.
VECTORS_FOR_EACH_THREAD = {"bias_gelu": 2, "swiglu": 3, "rotary_embedding": 2, "adamw_step": 7}


@pytest.fixture(
    scope="module",
    params=[
        (Case(name, dtype), architecture)
        for name in FUSION_WORKLOADS
        for dtype in WORKLOAD_DTYPES
        for architecture in ARCHITECTURES
    ],
    ids=lambda param: "{} {}".format(*param),
)
def code(request, emulated_cuda, tmp_path_factory):
    return compile_for(*request.param, tmp_path_factory.mktemp("dump"))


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
    assert code.stack_bytes().keys() >= parameters_by_kernel(code.cu).keys() != set()
    assert set(code.stack_bytes().values()) == {0}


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


def test_makes_the_fewest_passes_over_large_tensors(code):
    # These sizes fill a card. A dump writes a quotient with `/`.
    sizes = dict.fromkeys(code.case.symbols, 512) | {"rows": 2**18}
    elements = {
        tensor: math.prod(eval(f"[{shape.replace('/', '//')}]", dict(sizes)))
        for tensor, shape in re.findall(r"^(t\d+): \w+\[(.*)\]", code.fusion, re.MULTILINE)
    }
    # A kernel that gathers from a tensor that an earlier one read touches little of it.
    gathers = re.findall(r"^kernel (\w+)\(.*\n.*safe_index", code.fusion, re.MULTILINE)
    uses = Counter()
    for kernel, used in tensors_by_kernel(code.fusion).items():
        uses.update(name for name, *_ in used if kernel not in gathers or name not in uses)
    repeated = {name: n for name, n in uses.items() if n > 1}
    large = {
        name: n for name, n in repeated.items() if elements[name] > max(elements.values()) / 50
    }
    assert large == ({"t0": 2} if code.case.name in READ_TWICE else {})


@pytest.mark.parametrize("name", ["cross_entropy", "group_norm_silu"])
def test_a_long_row_stays_in_registers_between_its_sweeps(name, emulated_cuda, tmp_path):
    source = compile_for(Case(name), "sm_90", tmp_path).cu
    body = re.search(r" reduce0_aligned\(\n.*?^\}$", source, re.DOTALL | re.MULTILINE)[0]
    assert len(re.findall(r"load<4, 16>\(.*\bin0\b", body)) == 1


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("dtype", WORKLOAD_DTYPES)
@pytest.mark.parametrize("name", VECTORS_FOR_EACH_THREAD)
def test_pointwise_work_has_time_for_its_instructions(
    name, dtype, architecture, emulated_cuda, tmp_path
):
    count = len(compile_for(Case(name, dtype), architecture, tmp_path).instructions("map0_aligned"))
    assert count <= INSTRUCTIONS_PER_BYTE * 16 * VECTORS_FOR_EACH_THREAD[name]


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
