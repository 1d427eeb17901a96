// Each kernel's share of the time, the largest first.

// Returns a function that highlights a given kernel's row.
function drawShares({ slowestFirst, seconds }, select) {
  const list = byId("shares");
  const rows = slowestFirst.map(({ name, colour, launches, work }) =>
    html(
      "button",
      {
        title: counted(launches.length, "launch", "launches"),
        "--colour": colour,
        "--length": work.seconds / slowestFirst[0].work.seconds,
        click: () => select(launches[0]),
      },
      html("b", {}, name),
      html("span", { class: "bar" }),
      html("span", { class: "share" }, percent(work.seconds / seconds)),
      html("span", { class: "time" }, duration(work.seconds)),
    ),
  );
  fill(
    list,
    rows.map((row) => html("li", {}, row)),
  );
  return (kernel) => {
    rows.forEach((row, index) => {
      configure(row, { "aria-current": slowestFirst[index] === kernel });
      if (slowestFirst[index] === kernel) reveal(list, row);
    });
  };
}
