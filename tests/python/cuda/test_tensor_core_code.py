"""What the real NVRTC makes of attention, products and convolutions."""

import re

import pytest
from cuda_code import ARCHITECTURES, compile_for

from braze.gpu_check.cases import Case
from braze.gpu_check.probes import HEADS

pytestmark = [
    pytest.mark.usefixtures("emulated_cuda"),
    pytest.mark.parametrize("architecture", ARCHITECTURES),
]


def opcodes(code, kind):
    """Those of the first aligned kernel of a kind."""
    kernel = re.search(rf"{kind}\d+_aligned", code.cu)[0]
    return {re.sub(r"^@\S+ ", "", line).split()[0] for line in code.instructions(kernel)}


def attentions():
    for head in HEADS:
        yield Case(f"causal_attention_{head}", "bfloat16")
        for case in (
            Case(f"causal_attention_{head}", "float16"),
            Case(f"attention_{head}", "float16"),
            Case(f"attention_{head}", "bfloat16"),
        ):
            yield pytest.param(case, marks=pytest.mark.exhaustive)


@pytest.mark.parametrize("case", attentions(), ids=str)
def test_attention_uses_tensor_cores_and_does_not_spill(case, architecture, tmp_path):
    code = compile_for(case, architecture, tmp_path)
    multiplication = "HMMA.16816.F32" + ".BF16" * (case.dtype == "bfloat16")
    found = opcodes(code, "attention")
    assert found >= {multiplication, "LDSM.16.M88.4", "LDSM.16.MT88.4"}
    assert any(opcode.startswith("LDGSTS") for opcode in found)
    assert code.stack_bytes() == {"attention0_aligned": 0, "attention0_general": 0}


@pytest.mark.parametrize("head", HEADS)
def test_float32_attention_does_not_spill(head, architecture, tmp_path):
    code = compile_for(Case(f"causal_attention_{head}"), architecture, tmp_path)
    assert set(code.stack_bytes().values()) == {0}


@pytest.mark.parametrize(
    ("case", "multiplication"),
    [
        (Case("dense_layer", "float16"), "HMMA.16816.F32"),
        (Case("dense_layer", allow_tf32=True), "HMMA.1688.F32.TF32"),
        (Case("convolution", "bfloat16"), "HMMA.16816.F32.BF16"),
        (Case("integer_products"), "IMMA.16832.U8.S8"),
    ],
    ids=str,
)
def test_products_use_tensor_cores_and_do_not_spill(case, multiplication, architecture, tmp_path):
    code = compile_for(case, architecture, tmp_path)
    assert multiplication in opcodes(code, "dot")
    assert set(code.stack_bytes().values()) == {0}


def test_float32_products_use_no_tensor_cores_unless_asked(architecture, tmp_path):
    assert "mma.sync" not in compile_for(Case("dense_layer"), architecture, tmp_path).ptx
