"""What the real NVRTC makes of a model. It needs no card."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
import triton

import braze
from braze.gpu_check.cases import Case

ARCHITECTURES = ("sm_80", "sm_90")


@dataclass
class Code:
    case: Case
    folder: Path

    def __getattr__(self, ending):
        """The dump's text of `cu`, `ptx`, `ptxas` or `fusion`."""
        pattern = "*_fusion.txt" if ending == "fusion" else f"*_code.{ending}"
        return next(self.folder.glob(pattern)).read_text()

    def stack_bytes(self):
        """For each kernel, its local memory. Spilt registers go there."""
        frames = re.findall(
            r"Function properties for (\w+)\n\D*(\d+) bytes stack frame", self.ptxas
        )
        return {kernel: int(size) for kernel, size in frames}

    def instructions(self, kernel):
        """The kernel's machine instructions, without the rare paths that follow its end."""
        # The emulator puts the source ahead of the real cubin.
        image, cubin = next(self.folder.glob("*_code.cubin")).read_bytes(), self.folder / "real"
        cubin.write_bytes(image[image.rindex(b"\x7fELF") :])
        command = [triton.knobs.nvidia.nvdisasm.path, "--print-code", cubin]
        listing = subprocess.check_output(command, text=True).partition(f"\n{kernel}:\n")[2]
        found = re.findall(r"/\*[0-9a-f]{4,}\*/ +(.*?) ?;", listing)
        return found[: found.index("EXIT") + 1]


def compile_for(case, architecture, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAZE_DUMP", str(folder))
        patch.delenv("BRAZE_EMULATOR_SKIP_NVRTC", raising=False)
        braze.compile(case.model(), target=f"cuda:{architecture}", allow_tf32=case.allow_tf32)
    code = Code(case, folder)
    assert f".target {architecture}" in code.ptx
    return code
