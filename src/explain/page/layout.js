// Lays the graph out as one column in the order of a run. An edge between neighbours goes straight
// down, and any other runs in a lane to the left.

// Edges that find no lane free share the last.
const LANE_COUNT = 8;

function appendTo(map, key, value) {
  if (!map.has(key)) map.set(key, []);
  map.get(key).push(value);
}

// A terminal is a box for the model's inputs or outputs. Ports that the same drawn launches use,
// such as the caches of folded layers, share one terminal.
function findTerminals(launches, foldOf, side, kind) {
  const byName = new Map();
  for (const launch of launches) {
    for (const port of launch[side].filter((port) => port.kind === kind)) {
      if (!byName.has(port.name)) byName.set(port.name, { port, users: new Set() });
      byName.get(port.name).users.add(standIn(foldOf, launch.index));
    }
  }
  const byUsers = new Map();
  for (const { port, users } of byName.values()) {
    const sorted = [...users].sort((a, b) => a - b);
    const key = sorted.join();
    if (!byUsers.has(key)) byUsers.set(key, { kind, ports: [], users: sorted });
    byUsers.get(key).ports.push(port);
  }
  return [...byUsers.values()];
}

// A row is a launch or a terminal. Terminals stay outside closed folds, as they do not repeat.
function arrangeRows(launches, foldOf) {
  const closedFold = (index) => (foldOf[index]?.open === false ? foldOf[index] : null);
  const before = new Map();
  for (const input of findTerminals(launches, foldOf, "reads", "input")) {
    const first = input.users[0];
    appendTo(before, closedFold(first)?.start ?? first, input);
  }
  const after = new Map();
  for (const output of findTerminals(launches, foldOf, "writes", "output")) {
    const last = output.users.at(-1);
    const fold = closedFold(last);
    appendTo(after, fold ? fold.start + fold.count * fold.period - 1 : last, output);
  }
  return launches.flatMap((launch, index) => {
    const inside = (terminal) => ({ terminal, fold: closedFold(index) ? null : foldOf[index] });
    return [
      ...(before.get(index) ?? []).map(inside),
      ...(standIn(foldOf, index) === index ? [{ launch, fold: foldOf[index] }] : []),
      ...(after.get(index) ?? []).map(inside),
    ];
  });
}

// The edges between rows. A `carried` edge leads from one repeat of a closed fold to a later one.
function connectRows(rows, launches, foldOf) {
  const rowOfDrawn = new Map(rows.map((row, place) => [row.launch?.index, place]));
  const rowOf = (index) => rowOfDrawn.get(standIn(foldOf, index));
  const edges = new Map();
  const connect = (from, to, carried = false) => {
    const key = [from, to, carried].join();
    if (!edges.has(key)) edges.set(key, { from, to, carried, reasons: new Set() });
    return edges.get(key);
  };
  rows.forEach(({ terminal }, place) => {
    for (const user of terminal?.users ?? []) {
      if (terminal.kind === "input") connect(place, rowOf(user));
      else connect(rowOf(user), place);
    }
  });
  for (const { index, producers } of launches) {
    const fold = foldOf[index];
    for (const { launch, reason } of producers) {
      const shareFold = fold?.open === false && fold === foldOf[launch.index];
      const carried = shareFold && repeatOf(fold, index) !== repeatOf(fold, launch.index);
      connect(rowOf(launch.index), rowOf(index), carried).reasons.add(reason);
    }
  }
  return [...edges.values()];
}

// Sets `lane` on the edges that need one, and returns how many lanes are used. Edges from one row
// share a lane. Shorter edges get nearer lanes, so that few cross.
function assignLanes(edges, rowCount) {
  const bySource = new Map();
  for (const edge of edges) {
    if (!edge.carried && edge.to === edge.from + 1) continue;
    appendTo(bySource, [edge.from, edge.carried].join(), edge);
  }
  // Edges enter the upper half of a row and leave the lower, so spans count half rows.
  const bundles = [...bySource.values()].map((members) => {
    const ends = [2 * members[0].from + 1, ...members.map((edge) => 2 * edge.to)];
    ends.sort((a, b) => a - b);
    return { members, start: ends[0], end: ends.at(-1) + 1 };
  });
  bundles.sort((a, b) => a.end - a.start - (b.end - b.start));
  const taken = Array.from({ length: LANE_COUNT }, () => new Uint8Array(2 * rowCount));
  let used = 0;
  for (const { members, start, end } of bundles) {
    let lane = 0;
    while (lane + 1 < LANE_COUNT && taken[lane].subarray(start, end).includes(1)) lane++;
    taken[lane].fill(1, start, end);
    for (const edge of members) edge.lane = lane;
    used = Math.max(used, lane + 1);
  }
  return used;
}

function layOut(launches, foldOf) {
  const rows = arrangeRows(launches, foldOf);
  const edges = connectRows(rows, launches, foldOf);
  return { rows, edges, laneCount: assignLanes(edges, rows.length) };
}
