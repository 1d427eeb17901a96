// Replaces the explanation's indices with references, and derives colours, consumers and totals.

const HUE_OF_KIND = { dot: 255, attention: 315, reduce: 55, map: 155, scan: 200, scatter: 10 };

// Kernels of one kind get shades of one hue. Irrational steps keep the first few shades far apart.
function colourOf(kind, ordinal) {
  const spread = (step) => ((0.5 + ordinal * step) % 1) - 0.5;
  const hue = HUE_OF_KIND[kind] ?? 100;
  return `oklch(${0.66 + 0.26 * spread(0.382)} 0.135 ${hue + 56 * spread(0.707)})`;
}

function linkModel(explanation) {
  const { kernels, launches } = explanation;
  const countOfKind = new Map();
  for (const kernel of kernels) {
    const kind = kernel.name.match(/^[a-z]*/)[0];
    const ordinal = countOfKind.get(kind) ?? 0;
    countOfKind.set(kind, ordinal + 1);
    kernel.colour = colourOf(kind, ordinal);
    kernel.launches = [];
    kernel.work = { bytes: 0, operations: 0, seconds: 0 };
  }
  launches.forEach((launch, index) => {
    Object.assign(launch, { index, kernel: kernels[launch.kernel], consumers: [] });
    launch.kernel.launches.push(launch);
    if (!launch.work?.seconds) return;
    for (const key in launch.kernel.work) launch.kernel.work[key] += launch.work[key];
  });
  for (const launch of launches) {
    for (const producer of launch.producers) {
      producer.launch = launches[producer.launch];
      producer.launch.consumers.push({ launch, reason: producer.reason });
    }
  }
  const slowestFirst = kernels
    .filter((kernel) => kernel.work.seconds > 0)
    .sort((a, b) => b.work.seconds - a.work.seconds);
  const seconds = slowestFirst.reduce((sum, kernel) => sum + kernel.work.seconds, 0);
  return { ...explanation, slowestFirst, seconds };
}

// The parts of "Softmax 'attn.probs'" or "pd_op.exp %2". A node may have no name.
function splitNode(text) {
  const [, op, quoted, numbered] = text.match(/^([^']+) (?:'(.*)'|(%\S+))$/s) ?? [];
  return { op: op ?? text, name: quoted ?? numbered ?? "" };
}

// The path prefix that all `names` share, as "/layer.0/attention/…". With none, lists the names.
function scopeOf(names) {
  if (names.length < 2) return names.join("");
  let length = names[0].length;
  for (const name of names) {
    let shared = 0;
    while (shared < length && name[shared] === names[0][shared]) shared++;
    length = shared;
  }
  const prefix = names[0].slice(0, length);
  const end = prefix.lastIndexOf(prefix.includes("/") ? "/" : ".");
  return end > 0 ? `${prefix.slice(0, end + 1)}…` : names.join(", ");
}
