"""The page that `braze explain --html` writes, as Chromium shows it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

SOFTMAX_OF_PRODUCT = """g (float[rows, 64] x, float[64, 48] w) => (float[rows, 48] y) {
    [scores] s = MatMul(x, w)
    [probabilities] y = Softmax<axis = -1>(s)
}"""

HOSTILE_NAMES = [
    "</script><script>window.injected = 1</script>",
    "<!--<script>",
    '"><img src="image.png" onerror="window.injected = 1">',
    "' \\ ` ${1} &amp; {{explanation}}",
    "__proto__",
    "名前 😀",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    assert program, "chromium is not installed: run ./dev setup"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program)
        yield chromium.new_context(viewport={"width": 1280, "height": 800}, offline=True)
        chromium.close()


@pytest.fixture
def complaints():
    """What the page logs, throws or asks for. A test that expects any must clear them."""
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, complaints):
    page = browser.new_page()
    expect.set_options(timeout=30_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda sent: sent.url == report_url() or complaints.append(sent.url))
    yield page
    page.close()


@pytest.fixture
def explain(run_program, page):
    """Opens the page of a model, which is timed if there are `inputs`."""

    def run(model, *options, **inputs):
        Path("m.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        if inputs:
            np.savez("in.npz", **inputs)
            options += ("--inputs", "in.npz", "--seconds", "0.02")
        run_program("braze", "explain", Path("m.onnx").resolve(), "--html", "r.html", *options)
        page.goto(report_url())

    return run


@pytest.fixture
def show_launches(run_program, page):
    """Opens a page with a launch of each kernel numbered, which reads those `back` before it."""

    def show(kernels, back=(1,)):
        onnx.save(parse(SOFTMAX_OF_PRODUCT), "m.onnx")
        run_program("braze", "explain", "m.onnx", "--html", "r.html")
        before, text, after = re.split(
            '(?<=application/json">)(.*?)(?=</script>)', Path("r.html").read_text()
        )
        data = json.loads(text)
        launch = data["launches"][0] | {"reads": [], "writes": []}
        data["kernels"] = [
            data["kernels"][0] | {"name": f"map{k}"} for k in range(max(kernels) + 1)
        ]
        data["launches"] = [
            launch
            | {
                "kernel": kernel,
                "nodes": [f"Relu 'node{place}.'"],
                "producers": [{"launch": place - n, "reason": "why"} for n in back if n <= place],
            }
            for place, kernel in enumerate(kernels)
        ]
        Path("r.html").write_text(before + json.dumps(data) + after)
        page.goto(report_url())

    return show


def report_url():
    return Path("r.html").resolve().as_uri()


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)


def layers(count):
    """Each is a product and a softmax."""
    body = "".join(
        f"[product{i}] s{i} = MatMul(x{i}, w) [softmax{i}] x{i + 1} = Softmax<axis = 0>(s{i}) "
        for i in range(count)
    )
    return parse(f"g (float[n, 64] x0, float[64, 64] w) => (float[n, 64] x{count}) {{ {body} }}")


def is_as_wide_as_the_window(page):
    return page.evaluate(
        """[document.documentElement, ...document.querySelectorAll("#inspector, #graph-window")]
            .every((pane) => pane.scrollWidth <= pane.clientWidth)"""
    )


def test_the_graph_has_a_box_for_each_launch_and_terminal(explain, page):
    explain(parse(SOFTMAX_OF_PRODUCT))
    expect(page.locator(".launch .ops")).to_have_text(["MatMul", "Softmax"])
    expect(page.locator(".launch .scope")).to_have_text(["scores", "probabilities"])
    expect(page.locator(".terminal.input b")).to_have_text(["x", "w"])
    expect(page.locator(".terminal.output b")).to_have_text(["y"])
    expect(page.locator(".edge")).to_have_count(3)
    expect(page.locator(".edge title")).to_have_text([re.compile(r"^Not fused: \w")])
    expect(page.locator("#timing")).to_be_hidden()
    colours = page.locator(".launch").evaluate_all(
        "(boxes) => boxes.map((box) => getComputedStyle(box).backgroundColor)"
    )
    assert len(set(colours)) == 2


def test_the_page_names_the_model_but_not_its_folder(explain, page):
    explain(parse(SOFTMAX_OF_PRODUCT))
    expect(page.locator("#source")).to_have_text("m.onnx")
    assert str(Path.cwd()) not in Path("r.html").read_text()


def test_a_chosen_launch_shows_its_kernel_and_leads_to_its_neighbours(explain, page):
    explain(parse(SOFTMAX_OF_PRODUCT))
    page.locator(".launch").last.click()
    expect(page.locator("#detail h2")).to_have_text(re.compile(r"^reduce\d+$"))
    expect(page.locator("#nodes td")).to_have_text(["Softmax", "probabilities"])
    expect(page.locator("#tensors td")).to_contain_text(["writes", "output", "y float32[rows, 48]"])
    expect(page.locator("#definition")).to_contain_text("exp")
    expect(page.locator("#neighbours td").last).to_have_text(re.compile(r"\w+ \w+"))
    expect(page.locator("#code h3")).to_have_text("Assembly")
    expect(page.locator("#code pre")).to_contain_text("ret")
    loops, code = (page.locator(pane).bounding_box() for pane in ("#loops", "#code"))
    assert loops["y"] == code["y"]
    assert loops["x"] + loops["width"] <= code["x"]

    page.locator("#neighbours button").click()
    expect(page.locator(".launch[aria-current=true] .ops")).to_have_text("MatMul")


def test_each_variant_has_its_own_condition_and_cuda_source(explain, page):
    softmax = "g (float[rows, n] x) => (float[rows, n] y) { y = Softmax<axis = -1>(x) }"
    explain(parse(softmax), "--target", "cuda:sm_90")
    expect(page.locator("#code h3")).to_have_text("CUDA source")
    sources = []
    for tab in page.locator("#variants button").all():
        expect(page.locator("#condition")).not_to_contain_text("no other variant")
        tab.click()
        sources.append(page.locator("#code pre").text_content())
    expect(page.locator("#condition")).to_contain_text("no other variant")
    assert len(set(sources)) == len(sources) > 1
    assert all("__global__" in source for source in sources)


def test_inputs_bring_a_roofline_and_shares_of_the_time(explain, page):
    x, w = np.ones((512, 64), np.float32), np.ones((64, 48), np.float32)
    explain(parse(SOFTMAX_OF_PRODUCT), x=x, w=w)
    expect(page.locator("#summary")).to_contain_text("rows = 512")
    shares = [float(text.strip("<%")) for text in page.locator(".share").all_text_contents()]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.2)
    names = page.locator("#shares b").all_text_contents()
    expect(page.locator("#detail h2")).to_have_text(names[0])

    plot = page.locator("#roofline svg").bounding_box()
    points = page.locator("svg > .point circle")
    expect(points).to_have_count(2)
    for point in (point.bounding_box() for point in points.all()):
        assert 0 < point["x"] - plot["x"] < plot["width"]
        assert 0 < point["y"] - plot["y"] < plot["height"]
    points.last.click()
    expect(page.locator("#detail h2")).to_have_text(names[1])
    page.locator("#shares button").first.click()
    expect(page.locator(".chosen > .point text")).to_have_text(names[0])

    page.set_viewport_size({"width": 380, "height": 700})
    assert is_as_wide_as_the_window(page)


def test_repeated_layers_are_folded_until_the_user_unfolds_them(explain, page):
    explain(layers(12))
    expect(page.locator(".fold-bar b")).to_have_text("\N{MULTIPLICATION SIGN} 12")
    expect(page.locator(".launch")).to_have_count(2)
    expect(page.locator(".edge.carried")).to_have_count(1)
    expect(page.locator(".terminal.output b")).to_have_text("x12")

    page.get_by_role("button", name="Unfold").click()
    expect(page.locator(".launch")).to_have_count(24)
    expect(page.locator(".edge.carried")).to_have_count(0)
    page.locator(".launch", has_text="softmax7").click()
    page.get_by_role("button", name="Fold").click()
    expect(page.locator(".launch .scope")).to_have_text(["product7", "softmax7"])


def test_the_keyboard_finds_a_node_and_moves_through_the_graph(explain, page):
    explain(layers(12))
    chosen = page.locator(".launch[aria-current=true] .scope")
    page.keyboard.press("Tab")
    page.keyboard.type("PRODUCT1")
    expect(page.locator("#matches")).to_have_text("1 of 3")
    page.keyboard.press("Enter")
    expect(chosen).to_have_text("product10")
    for key in ("Tab", "Tab", "ArrowDown"):
        page.keyboard.press(key)
    expect(chosen).to_have_text("softmax10")
    expect(page.locator(".launch").last).to_be_focused()
    expect(page.locator("#nodes")).to_contain_text("softmax10")


@pytest.mark.parametrize(
    ("kernels", "counts", "drawn"),
    [
        pytest.param([0, 0, 0, 1], [], 4, id="three projections"),
        pytest.param([0] * 5 + [1] + [2, 3] * 3, [5, 3], 4, id="two stacks"),
        pytest.param([0] + ([0] * 4 + [1, 2]) * 3, [3], 7, id="layers before their parts"),
        pytest.param([0, 1, 2] * 4 + [0, 1], [4], 5, id="a part of one more"),
        pytest.param([0, 1] * 6 + [2, 1] * 3, [6, 3], 4, id="overlapping stacks"),
    ],
)
def test_what_is_folded(show_launches, page, kernels, counts, drawn):
    show_launches(kernels)
    assert [int(text[2:]) for text in page.locator(".fold-bar b").all_text_contents()] == counts
    expect(page.locator(".launch")).to_have_count(drawn)


def test_thousands_of_launches_can_be_unfolded_and_searched(show_launches, page):
    show_launches(list(range(30)) * 100, back=(1, 40))
    expect(page.locator(".launch")).to_have_count(30)
    page.locator(".fold-bar button").click()
    page.locator("#search").fill("node2990.")
    assert page.evaluate("document.querySelectorAll('.launch').length") == 3000
    expect(page.locator(".launch[aria-current=true]")).to_be_in_viewport()
    assert is_as_wide_as_the_window(page)


def test_a_model_without_launches_says_so(explain, page):
    explain(parse("g (float[0] x) => (float[0] y) { y = Relu(x) }"))
    expect(page.locator("#detail")).to_have_text("This model launches no kernel.")


def test_names_from_the_model_stay_text(explain, page):
    shown = {name: name for name in [*HOSTILE_NAMES, "long" * 5000]}
    shown["bell\a \x1b[2J \u202eleft"] = r"bell\x07 \x1b[2J \u202eleft"
    shown["not NOTUTF8"] = "not \ufffd\ufffdbytes"
    nodes = [onnx.helper.make_node("Sin", [name], [name + "'"], name) for name in shown]
    nodes.append(onnx.helper.make_node("Sum", [name + "'" for name in shown], ["y"], "sum"))

    def port(name):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [HOSTILE_NAMES[0]])

    graph = onnx.helper.make_graph(nodes, "g", [port(name) for name in shown], [port("y")])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    explain(model.SerializeToString().replace(b"NOTUTF8", b"\xff\xfebytes"))

    assert set(page.locator("#nodes td:last-child").all_text_contents()) == {*shown.values(), "sum"}
    tensors = page.locator("#tensors").text_content()
    assert all(text in tensors for text in shown.values())
    expect(page.locator("script")).to_have_count(2)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("window.injected") is None
    assert is_as_wide_as_the_window(page)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(explain, page, complaints):
    explain(parse(SOFTMAX_OF_PRODUCT))
    report = Path("r.html")
    report.write_text(report.read_text().replace("<main>", "<script>injected = 1</script><main>"))
    page.reload()
    expect(page.locator(".launch")).to_have_count(2)
    assert page.evaluate("window.injected") is None
    assert "Content Security Policy" in complaints.pop()


def test_the_page_does_not_replace_the_model(run_program):
    onnx.save(parse(SOFTMAX_OF_PRODUCT), "m.onnx")
    before = Path("m.onnx").read_bytes()
    run_program("braze", "explain", "m.onnx", "--html", "m.onnx", status=1)
    assert Path("m.onnx").read_bytes() == before
