// The plot of the time between one token and the next.

import { byId, number, oncePerFrame, showFigures } from "./dom.js";

const MOST_GAPS = 300;
const { width, height } = byId("plot").viewBox.baseVal;

let gaps = []; // in milliseconds
let lastArrival;
const drawSoon = oncePerFrame(draw);

export function clearGaps() {
  gaps = [];
  lastArrival = undefined;
  draw();
}

export function noteTokens(count) {
  const now = performance.now();
  for (let i = 0; i < count; ++i) {
    if (lastArrival !== undefined) gaps.push(now - lastArrival);
    lastArrival = now;
  }
  gaps = gaps.slice(-MOST_GAPS);
  drawSoon();
}

/** The next of 1, 2, 5, 10, 20 and so on. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => power * step >= value);
}

function draw() {
  const sorted = gaps.toSorted((a, b) => a - b);
  const [median, longest] = [sorted[sorted.length >> 1], sorted.at(-1)];
  const top = roundUp(Math.max(1, 1.1 * (longest ?? 0)));
  const y = (gap) => height * (1 - gap / top);
  const step = width / Math.max(gaps.length - 1, 30);
  byId("plot-gaps").setAttribute("points", gaps.map((gap, i) => `${i * step},${y(gap)}`).join(" "));
  for (const end of ["y1", "y2"]) byId("plot-median").setAttribute(end, y(median ?? -top));
  byId("plot-top").textContent = gaps.length > 0 ? `${number(top)} ms` : "";
  const milliseconds = (gap) => (gap === undefined ? undefined : `${number(gap, 1)} ms`);
  showFigures("pace", { Median: milliseconds(median), Longest: milliseconds(longest) });
}
