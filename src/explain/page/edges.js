// Draws edges between boxes that the browser has placed.

const LANE_WIDTH = 9;
const FIRST_LANE = 20;

const gutterFor = (laneCount) => FIRST_LANE + LANE_WIDTH * laneCount;

// The line and the arrowhead of an edge, as SVG paths.
function edgePaths({ lane }, from, to) {
  if (lane === undefined) {
    const x = to.left + 22;
    return [`M${x} ${from.bottom}V${to.top - 1}`, `M${x - 3.5} ${to.top - 5}l3.5 4l3.5 -4`];
  }
  const x = to.left - FIRST_LANE - LANE_WIDTH * lane;
  const start = from.bottom - 10;
  const end = to.top + 12;
  const bend = end > start ? 6 : -6;
  const leave = `M${from.left} ${start}H${x + 6}q-6 0 -6 ${bend}`;
  const enter = `V${end - bend}q0 ${bend} 6 ${bend}H${to.left - 1}`;
  return [leave + enter, `M${to.left - 5} ${end - 3.5}l4 3.5l-4 3.5`];
}

function drawEdge(edge, from, to) {
  const [line, head] = edgePaths(edge, from, to);
  const notes = [...edge.reasons].map((reason) => `Not fused: ${reason}`);
  if (edge.carried) notes.unshift("To a later repeat");
  return svg(
    "g",
    { class: edge.carried ? "edge carried" : "edge" },
    notes.length > 0 && svg("title", {}, notes.join("\n")),
    svg("path", { class: "reach", d: line }),
    svg("path", { class: "line", d: line }),
    svg("path", { d: head }),
  );
}

// A drawing of each edge, in the coordinates of `canvas`.
function drawEdges(edges, boxes, canvas) {
  const origin = canvas.getBoundingClientRect();
  const places = boxes.map((box) => {
    const { left, top, bottom } = box.getBoundingClientRect();
    return { left: left - origin.left, top: top - origin.top, bottom: bottom - origin.top };
  });
  return edges.map((edge) => drawEdge(edge, places[edge.from], places[edge.to]));
}
