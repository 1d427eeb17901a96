// Finds a model's repeated layers: stretches of launches whose kernels repeat.

// Keeps the search linear in the number of launches.
const LONGEST_LAYER = 1000;
// A fold must hide this many launches, so that three equal projections are not taken for layers.
const FEWEST_HIDDEN = 3;

const hiddenBy = (length, period) => (Math.floor(length / period) - 1) * period;

// Every maximal stretch of `items` that repeats with some `period`, and is worth folding.
function periodicStretches(items) {
  const stretches = [];
  for (let period = 1; period <= Math.min(LONGEST_LAYER, items.length / 2); period++) {
    for (let start = 0; start + 2 * period <= items.length; ) {
      let end = start + period;
      while (end < items.length && items[end] === items[end - period]) end++;
      const hidden = hiddenBy(end - start, period);
      if (hidden >= FEWEST_HIDDEN) stretches.push({ start, end, period, hidden });
      start = end - period + 1;
    }
  }
  return stretches;
}

// For each launch, its fold or null. A fold is `count` repeats of `period` launches from `start`.
// Unless it is `open`, only the repeat numbered `shown` is drawn. Where two stretches overlap, the
// one that hides more launches is folded first, and the other gets the remainder.
function findFolds(launches) {
  const stretches = periodicStretches(launches.map((launch) => launch.kernel));
  stretches.sort((a, b) => b.hidden - a.hidden || a.period - b.period);
  const foldOf = launches.map(() => null);
  for (const stretch of stretches) {
    const { period } = stretch;
    for (let start = stretch.start; start < stretch.end; ) {
      let end = start;
      while (end < stretch.end && !foldOf[end]) end++;
      if (hiddenBy(end - start, period) >= FEWEST_HIDDEN) {
        const count = Math.floor((end - start) / period);
        foldOf.fill({ start, period, count, shown: 0, open: false }, start, start + count * period);
      }
      start = end + 1;
    }
  }
  return foldOf;
}

const repeatOf = (fold, index) => Math.floor((index - fold.start) / fold.period);

// The index of the launch that is drawn for the one at `index`: itself, or, in a closed fold, its
// counterpart in the shown repeat.
function standIn(foldOf, index) {
  const fold = foldOf[index];
  if (!fold || fold.open) return index;
  return index + (fold.shown - repeatOf(fold, index)) * fold.period;
}
