// The detail panel, which describes the chosen launch and its kernel.

function titled(title, id, ...content) {
  return html("section", { id }, html("h3", {}, title), content);
}

// Focusable, so that the keyboard can scroll it.
const listing = (text) => html("pre", { tabindex: 0 }, text);

function table(rows) {
  const lines = rows.map((row) => html("tr", {}, row.map((cell) => html("td", {}, cell))));
  return html("div", { class: "rows" }, html("table", {}, lines));
}

function stepsOf(schedule) {
  const steps = schedule.split("\n").filter(Boolean);
  return html("ol", {}, steps.map((step) => html("li", {}, step)));
}

function instructionsOf({ all, single }) {
  return all > 0 && `${scaled(all, "")}, ${percent(single / all)} on single elements`;
}

function factsOf({ index, kernel, bytes, repeats, chain, work: own }, model) {
  // The last link of a chain has the work of all.
  const work = chain && chain[1] !== index ? undefined : own;
  const share = work?.seconds > 0 && percent(work.seconds / model.seconds);
  const rate = (amount, unit) => share && amount > 0 && scaled(amount / work.seconds, unit);
  const rates = [rate(work?.bytes, "B/s"), rate(work?.operations, "op/s")];
  const facts = [
    ["Launched", kernel.launches.length > 1 && `in ${kernel.launches.length} places`],
    ["Loop", repeats && `${repeats} times`],
    ["Chain", chain && `launches ${chain[0] + 1} to ${chain[1] + 1}, timed on the last`],
    ["Bytes", bytes],
    ["Moves", work && scaled(work.bytes, "B")],
    ["Arithmetic", work && scaled(work.operations, "op")],
    ["Instructions", work && instructionsOf(work.instructions)],
    ["Time", share && `${duration(work.seconds)}, ${share}`],
    ["Speed", rates.filter(Boolean).join(", ")],
    ["Slow", work?.shortfall && `reaches ${percent(work.shortfall)} of its roofline`],
  ];
  const draw = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { id: "facts" }, facts.filter(([, value]) => value).map(draw));
}

function tensorRows(verb, tensors) {
  return tensors.map(({ kind, name, type }) => [
    verb,
    html("span", { class: "note" }, kind),
    [name && html("b", {}, name, " "), type],
  ]);
}

function neighbourRows(direction, neighbours, select) {
  return neighbours.map(({ launch, reason }) => {
    const { colour, name } = launch.kernel;
    const click = () => select(launch);
    const chip = html("button", { class: "chip", "--colour": colour, click }, name);
    return [direction, chip, html("span", { class: "note" }, `launch ${launch.index + 1}`), reason];
  });
}

function variantsOf({ variants }, isCuda) {
  const body = html("div", { id: "variant" });
  const open = (chosen) => {
    tabs.forEach((tab, index) => configure(tab, { "aria-pressed": variants[index] === chosen }));
    const otherwise = variants.length > 1 ? "Runs if no other variant does." : "Always runs.";
    const condition = chosen.condition && ["Runs if ", chosen.condition, "."];
    fill(
      body,
      html("p", { id: "condition" }, condition || otherwise),
      chosen.schedule && titled("Schedule", "schedule", stepsOf(chosen.schedule)),
      html(
        "div",
        { class: "pair" },
        chosen.loops && titled("Loop IR", "loops", listing(chosen.loops)),
        chosen.code && titled(isCuda ? "CUDA source" : "Assembly", "code", listing(chosen.code)),
      ),
    );
  };
  const tabs = variants.map((one) => html("button", { click: () => open(one) }, one.name));
  // Open the variant that usually runs: the first on a GPU, where they go from fast to general, and
  // the last on a CPU, where they go from small sizes to large.
  open(variants.at(isCuda ? 0 : -1));
  return [html("div", { id: "variants", role: "group", "aria-label": "Variants" }, tabs), body];
}

function drawDetail(launch, model, select) {
  const { kernel } = launch;
  const panel = byId("detail");
  const hadFocus = panel.contains(document.activeElement);
  const nodes = launch.nodes.map(splitNode).map(({ op, name }) => [op, name]);
  const tensors = [...tensorRows("reads", launch.reads), ...tensorRows("writes", launch.writes)];
  const neighbours = [
    ...neighbourRows("from", launch.producers, select),
    ...neighbourRows("to", launch.consumers, select),
  ];
  const title = html("h2", { class: "chip", tabindex: -1, "--colour": kernel.colour }, kernel.name);
  fill(
    panel,
    html(
      "header",
      {},
      title,
      html("code", { id: "shape" }, kernel.shape),
      html("span", { class: "note" }, `launch ${launch.index + 1} of ${model.launches.length}`),
    ),
    factsOf(launch, model),
    html(
      "div",
      { class: "pair" },
      nodes.length > 0 && titled("The model's nodes", "nodes", table(nodes)),
      titled("Tensors", "tensors", table(tensors)),
    ),
    neighbours.length > 0 &&
      titled("Neighbours, and why they are not fused", "neighbours", table(neighbours)),
    kernel.definition && titled("Definition", "definition", listing(kernel.definition)),
    kernel.variants.length > 0 && variantsOf(kernel, model.target.startsWith("cuda")),
  );
  if (hadFocus) title.focus();
}
