"""Printing schedules, editing them, and handing them back."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from folders import ARTIFACTS
from graphs import graph, normal

import braze

CENTRED = graph("float[M, N] x", "m = ReduceMax(x, axes) y = Sub(x, m)", axes=[1])
FEED = {"x": normal(5, 77)}
PRINTED = braze.schedules(CENTRED, records="")
HEADING = "".join(PRINTED.splitlines(keepends=True)[:3])
FIXTURE = ARTIFACTS / "schedules1.txt"


def with_steps(*steps):
    return HEADING + "\n".join(["variant", *steps])


def artifact(**options):
    return braze.compile(CENTRED, **options).__reduce__()[1]


@pytest.mark.parametrize(
    "text",
    [PRINTED, "\ufeff" + PRINTED.replace("\n", "\r\n").replace(" ", " \t"), "braze schedules 1"],
    ids=["as printed", "from another editor", "no kernels"],
)
def test_unedited_schedules_give_the_same_artifact(text):
    assert artifact(schedules=text) == artifact()


def test_an_edit_changes_the_code_and_not_the_values():
    text = with_steps("out0: split $i1 by 8  # Scalar, in runs.")
    assert artifact(schedules=text) != artifact()
    assert braze.check(CENTRED, FEED, schedules=text)


def test_schedules_of_format_1_still_apply():
    assert braze.check(CENTRED, FEED, schedules=FIXTURE.read_text())


def test_schedules_of_format_1_outlive_a_change_to_their_kernels():
    """The stored hash is that of a kernel which multiplied by a third."""
    divided = graph("float[N] x", "y = Div(x, three)", three=np.float32(3))
    printed = braze.schedules(divided, precision="fast", records="")
    heading = "".join(printed.splitlines(keepends=True)[:3]).replace("schedules 2", "schedules 1")

    def compiled(*steps):
        text = heading + "\n".join(["variant", *steps]) if steps else ""
        return braze.compile(divided, schedules=text).__reduce__()[1]

    assert compiled("out0: split $i0 by 8") != compiled()
    assert compiled("l7: split $i0 by 8") == compiled()


REFUSALS = {
    "loop .i1 carries the dependence from l0 to out0": with_steps("out0: share 2"),
    "step 'l0: split .k by 4' of kernel reduce0: there is no loop": with_steps("l0: split $k by 4"),
    "line 5 of the schedules: 'l0: split .i0 by -4' is not a step": with_steps(
        "l0: split $i0 by -4"
    ),
    "has to serve every size": with_steps("l0: limit $i1 to 64"),
    "must run in teams on a GPU, and only there": with_steps("l0: run in 1 team of 32"),
    "comes after one that serves every size": PRINTED + "variant _mine",
    "unrolls too much": with_steps("out0: tile $i1 in 1000000|1 x 1"),
    "a variant's name is": HEADING + "variant x(){}",
    "starts with 'variant'": HEADING + "l0: inline",
    "printed for another model": PRINTED.replace("kernel reduce0 ", "kernel reduce0 0"),
    "the format is 3": "braze schedules 3",
    "line 1 of the schedules: expected 'braze schedules 2'": "l0: inline",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_schedule_is_refused(cause):
    with pytest.raises(braze.Error, match=cause):
        braze.compile(CENTRED, schedules=REFUSALS[cause])


def test_the_command_prints_and_takes_schedules(run_program):
    onnx.save(CENTRED, "model.onnx")
    assert run_program("braze", "schedule", "model.onnx").stdout == PRINTED
    run_program("braze", "schedule", "model.onnx", "-o", "edited.txt")
    run_program("braze", "check", "model.onnx", "--schedules", "edited.txt")
    Path("edited.txt").write_text(with_steps("nonsense"))
    refusal = run_program("braze", "check", "model.onnx", "--schedules", "edited.txt", status=1)
    assert refusal.stderr.startswith("braze: edited.txt: line 5 of the schedules: ")
