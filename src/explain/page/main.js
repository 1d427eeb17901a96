// Draws each part of the page, and keeps all parts showing the same chosen launch.

function drawMasthead({ source, target, opCount, kernels, launches, sizes, seconds, roof }) {
  document.title = printable(`${source} · braze explain`);
  fill(byId("source"), source);
  const facts = [
    target,
    `${counted(opCount, "op")} in ${counted(launches.length, "launch", "launches")} of ` +
      counted(kernels.length, "kernel"),
    sizes.map(([name, size]) => `${name} = ${size}`).join(", "),
    roof && `${duration(seconds)} on ${counted(roof.threads, "thread")}`,
  ];
  fill(
    byId("summary"),
    facts.map((fact) => fact && html("li", {}, fact)),
  );
}

function main() {
  const model = linkModel(JSON.parse(byId("explanation").textContent));
  drawMasthead(model);
  if (model.launches.length === 0) {
    fill(byId("detail"), html("p", { class: "note" }, "This model launches no kernel."));
    return;
  }

  const select = (launch) => {
    graph.show(launch);
    for (const mark of charts) mark(launch.kernel);
    drawDetail(launch, model, select);
  };
  const graph = new Graph(model, select);
  const charts = [];
  if (model.roof && model.seconds > 0) {
    byId("timing").hidden = false;
    charts.push(drawRoofline(model, select), drawShares(model, select));
  }
  offerSearch(model.launches, select);
  select((model.slowestFirst[0] ?? model).launches[0]);
}

main();
