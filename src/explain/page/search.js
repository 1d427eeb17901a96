// Finds launches by kernel or node name. Enter goes to the next match, Shift+Enter to the previous.

function offerSearch(launches, select) {
  const field = byId("search");
  const texts = launches.map(({ kernel, nodes }) =>
    printable([kernel.name, ...nodes].join("\n")).toLowerCase(),
  );
  let matches = [];
  let current = 0;
  const visit = (place) => {
    current = place;
    if (matches.length > 0) select(matches[place]);
    const position = matches.length > 0 ? `${place + 1} of ${matches.length}` : "none";
    fill(byId("matches"), field.value && position);
  };
  field.addEventListener("input", () => {
    const wanted = field.value.toLowerCase();
    matches = wanted ? launches.filter(({ index }) => texts[index].includes(wanted)) : [];
    visit(0);
  });
  field.addEventListener("keydown", ({ key, shiftKey }) => {
    if (key !== "Enter" || matches.length === 0) return;
    visit((current + (shiftKey ? matches.length - 1 : 1)) % matches.length);
  });
}
