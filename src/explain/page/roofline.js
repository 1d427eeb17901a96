// Each kernel's speed against its arithmetic intensity, under what the machine can reach.

const PLOT = { width: 420, height: 212, left: 46, right: 410, top: 4, bottom: 176 };

// Maps `values`, with a margin, onto pixels. The ticks are powers of ten.
function logAxis(values, startPixel, endPixel) {
  const exponents = values.map(Math.log10).sort((a, b) => a - b);
  const low = exponents[0] - 0.3;
  const high = exponents.at(-1) + 0.3;
  const step = Math.ceil((high - low) / 7);
  const ticks = [];
  for (let power = Math.ceil(low); power <= high; power += step) ticks.push(10 ** power);
  const pixelsPerDecade = (endPixel - startPixel) / (high - low);
  const pixel = (value) => startPixel + (Math.log10(value) - low) * pixelsPerDecade;
  return { least: 10 ** low, ticks, pixel };
}

function drawAxes(x, y) {
  const { left, right, top, bottom, height } = PLOT;
  const sideways = `translate(10 ${(top + bottom) / 2}) rotate(-90)`;
  return [
    x.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${x.pixel(tick)} ${top}V${bottom}` }),
      svg("text", { class: "middle", x: x.pixel(tick), y: bottom + 14 }, threeDigits(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { class: "grid", d: `M${left} ${y.pixel(tick)}H${right}` }),
      svg("text", { class: "end", x: left - 6, y: y.pixel(tick) + 3 }, threeDigits(tick / 1e9)),
    ]),
    svg("text", { class: "middle", x: (left + right) / 2, y: height - 4 }, "operations per byte"),
    svg("text", { class: "middle", transform: sideways }, "Gop/s"),
  ];
}

function drawRoof({ bytesPerSecond, operationsPerSecond }, x, y) {
  const intensity = Math.max(x.least, y.least / bytesPerSecond);
  const foot = [x.pixel(intensity), y.pixel(intensity * bytesPerSecond)];
  const ridge = [x.pixel(operationsPerSecond / bytesPerSecond), y.pixel(operationsPerSecond)];
  const outline = `M${foot}L${ridge}H${PLOT.right}`;
  return [
    svg("path", { class: "under-roof", d: `${outline}V${PLOT.bottom}H${foot[0]}z` }),
    svg("path", { class: "roof", d: outline }),
  ];
}

// Returns a function that highlights a given kernel's point.
function drawRoofline({ slowestFirst, roof, seconds }, select) {
  const points = slowestFirst
    .filter(({ work }) => work.operations > 0 && work.bytes > 0)
    .map((kernel) => ({
      kernel,
      intensity: kernel.work.operations / kernel.work.bytes,
      speed: kernel.work.operations / kernel.work.seconds,
      radius: 3.5 + 7 * Math.sqrt(kernel.work.seconds / seconds),
    }));
  const peak = roof.operationsPerSecond;
  const ridge = peak / roof.bytesPerSecond;
  const intensities = [ridge / 10, ridge * 2, ...points.map((point) => point.intensity)];
  const speeds = [peak / 20, peak, ...points.map((point) => point.speed)];
  const x = logAxis(intensities, PLOT.left, PLOT.right);
  const y = logAxis(speeds, PLOT.bottom, PLOT.top);

  const marks = points.map(({ kernel, intensity, speed, radius }) =>
    svg(
      "g",
      {
        class: "point",
        transform: `translate(${x.pixel(intensity)} ${y.pixel(speed)})`,
        "--colour": kernel.colour,
        click: () => select(kernel.launches[0]),
      },
      svg("title", {}, `${kernel.name}: ${scaled(speed, "op/s")}, ${threeDigits(intensity)} op/B`),
      svg("circle", { r: radius }),
      svg("text", { class: "middle", y: radius + 13 }, kernel.name),
    ),
  );
  // A copy of the chosen point, above the others.
  const chosen = svg("g", { class: "chosen" });
  fill(byId("roof"), `${scaled(roof.bytesPerSecond, "B/s")}, up to ${scaled(peak, "op/s")}`);
  const unplotted = slowestFirst.length - points.length;
  fill(
    byId("roofline"),
    svg(
      "svg",
      { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline plot" },
      drawAxes(x, y),
      drawRoof(roof, x, y),
      marks,
      chosen,
    ),
    html(
      "p",
      { class: "note" },
      "A kernel whose data is in cache can pass the slope.",
      unplotted > 0 && ` Not shown: ${counted(unplotted, "kernel")} with no arithmetic.`,
    ),
  );
  return (kernel) => {
    const mark = marks[points.findIndex((point) => point.kernel === kernel)];
    fill(chosen, mark?.cloneNode(true));
  };
}
