// Numbers as people read them.

const threeDigits = (value) => String(Number(value.toPrecision(3)));

// As "1.25 GB". `prefixes` go up by thousands, from the unit that `value` is in.
function scaled(value, unit, prefixes = ["", "k", "M", "G", "T", "P"]) {
  let step = 0;
  for (; value >= 999.5 && step + 1 < prefixes.length; step++) value /= 1000;
  return `${threeDigits(value)}\u00a0${prefixes[step]}${unit}`;
}

const duration = (seconds) => scaled(seconds * 1e9, "s", ["n", "µ", "m", ""]);

const percent = (share) => (share < 0.001 ? "<0.1%" : `${(share * 100).toFixed(1)}%`);

function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}
