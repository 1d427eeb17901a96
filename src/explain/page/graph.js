// The graph of launches: its boxes and folds, and moving through them.

const MOST_PORTS_LISTED = 3;
const LETTERS_IN_A_LINE = 52;

function launchBox(launch, totalSeconds, select) {
  const { kernel, work, repeats } = launch;
  const nodes = launch.nodes.map(splitNode);
  const scope = scopeOf(nodes.map((node) => node.name).filter(Boolean));
  const ops = nodes.map((node) => node.op).join(" · ");
  const notes = [scope, repeats && `↻ in a loop, ${repeats} times`].filter(Boolean);
  return html(
    "button",
    {
      class: "launch",
      tabindex: -1,
      "--colour": kernel.colour,
      "--op-lines": ops.length > LETTERS_IN_A_LINE ? 2 : 1,
      "--note-lines": notes.length,
      click: () => select(launch),
    },
    html(
      "span",
      { class: "heading" },
      html("b", {}, kernel.name),
      html("span", { class: "shape" }, kernel.shape),
      work?.seconds > 0 &&
        html(
          "span",
          { class: "time", title: `${percent(work.seconds / totalSeconds)} of the time` },
          duration(work.seconds),
        ),
    ),
    html("span", { class: "ops" }, ops),
    notes.map((note) => html("span", { class: "scope" }, note)),
  );
}

function terminalBox({ kind, ports }) {
  const listed = ports.length > MOST_PORTS_LISTED ? ports.slice(0, MOST_PORTS_LISTED - 1) : ports;
  const lines = listed.map(({ name, type }) =>
    html("div", {}, html("b", {}, name), " ", html("span", { class: "shape" }, type)),
  );
  return html(
    "div",
    { class: `terminal ${kind}`, title: ports.map((port) => port.name).join("\n") },
    html("span", { class: "role" }, kind),
    html(
      "div",
      { class: "ports" },
      lines,
      listed !== ports && html("div", {}, `and ${ports.length - listed.length} more`),
    ),
  );
}

function foldFrame(fold, toggle) {
  const size = counted(fold.period, "launch", "launches");
  return html(
    "div",
    { class: "fold" },
    html(
      "div",
      { class: "fold-bar" },
      html("b", {}, `× ${fold.count}`),
      html("span", {}, fold.open ? `${size} each` : `${size}, repeat ${fold.shown + 1}`),
      html("button", { "aria-expanded": fold.open, click: toggle }, fold.open ? "Fold" : "Unfold"),
    ),
  );
}

class Graph {
  #pane = byId("graph-window");
  #canvas = byId("graph");
  #edgeLayer = svg("svg", { class: "edges" });
  #drawnEdges = [];
  #drawnWidth;
  #model;
  #select;
  #foldOf;
  #layout;
  #boxes;
  #frames;
  #chosen;

  constructor(model, select) {
    this.#model = model;
    this.#select = select;
    this.#foldOf = findFolds(model.launches);
    this.#canvas.addEventListener("keydown", (event) => this.#move(event));
    this.#draw();
    new ResizeObserver(() => {
      if (this.#canvas.offsetWidth !== this.#drawnWidth) this.#drawEdges();
    }).observe(this.#canvas);
  }

  // Marks `launch` and scrolls to it. A closed fold switches to the repeat that holds the launch.
  show(launch) {
    this.#chosen = launch;
    if (standIn(this.#foldOf, launch.index) !== launch.index) {
      const fold = this.#foldOf[launch.index];
      fold.shown = repeatOf(fold, launch.index);
      this.#draw();
    }
    this.#mark();
    reveal(this.#pane, this.#boxes[this.#chosenRow()]);
  }

  #chosenRow() {
    return this.#layout.rows.findIndex((row) => row.launch && row.launch === this.#chosen);
  }

  #draw() {
    this.#layout = layOut(this.#model.launches, this.#foldOf);
    this.#frames = new Map();
    const column = document.createDocumentFragment();
    this.#boxes = this.#layout.rows.map(({ launch, terminal, fold }) => {
      if (fold && !this.#frames.has(fold)) {
        this.#frames.set(fold, column.appendChild(foldFrame(fold, () => this.#toggle(fold))));
      }
      return (this.#frames.get(fold) ?? column).appendChild(
        launch ? launchBox(launch, this.#model.seconds, this.#select) : terminalBox(terminal),
      );
    });
    configure(this.#canvas, { "--gutter": `${gutterFor(this.#layout.laneCount)}px` });
    fill(this.#canvas, column, this.#edgeLayer);
    this.#drawEdges();
  }

  #drawEdges() {
    this.#drawnWidth = this.#canvas.offsetWidth;
    this.#drawnEdges = drawEdges(this.#layout.edges, this.#boxes, this.#canvas);
    fill(this.#edgeLayer, this.#drawnEdges);
    this.#mark();
  }

  #mark() {
    const chosenRow = this.#chosenRow();
    for (const box of this.#canvas.querySelectorAll("[aria-current=true]")) {
      configure(box, { "aria-current": false, tabindex: -1 });
    }
    if (chosenRow >= 0) configure(this.#boxes[chosenRow], { "aria-current": true, tabindex: 0 });
    this.#layout.edges.forEach(({ from, to }, index) => {
      const touches = from === chosenRow || to === chosenRow;
      this.#drawnEdges[index].classList.toggle("chosen", touches);
      // Draw these edges last, so that other edges in the same lane do not cover them.
      if (touches) this.#edgeLayer.append(this.#drawnEdges[index]);
    });
  }

  #toggle(fold) {
    fold.open = !fold.open;
    const { index } = this.#chosen;
    if (this.#foldOf[index] === fold) fold.shown = repeatOf(fold, index);
    this.#draw();
    const button = this.#frames.get(fold).querySelector(".fold-bar button");
    button.focus({ preventScroll: true });
    reveal(this.#pane, button);
  }

  #move(event) {
    const drawn = this.#layout.rows.map((row) => row.launch).filter(Boolean);
    const place = drawn.indexOf(this.#chosen);
    const places = { ArrowUp: place - 1, ArrowDown: place + 1, Home: 0, End: drawn.length - 1 };
    if (!(event.key in places)) return;
    event.preventDefault();
    this.#select(drawn[places[event.key]] ?? this.#chosen);
    this.#boxes[this.#chosenRow()].focus({ preventScroll: true });
  }
}
