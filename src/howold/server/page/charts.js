// Both charts are drawn at the width that they have on screen, so that their text keeps its size.

import { signed } from "./words.js";

const AXIS_ROOM = 22;

/** The chance of each age. The share of real ages from `threshold` up is shaded. */
export function drawDistribution(figure, real, apparent, threshold) {
  const curves = [real, apparent].filter(Boolean);
  if (!curves.length) return figure.replaceChildren();
  const [width, floor, top] = [widthOf(figure), 128, 20];
  const peak = Math.max(...curves.flat());
  const x = (age) => (age / 100) * (width - 14); // room for the last label
  const trace = (chances, from = 0) =>
    chances.slice(from).map((chance, n) => `${x(from + n)},${floor - (chance / peak) * (floor - top)}`).join("L");
  const ticks = Array.from({ length: 11 }, (_, n) => n * 10);
  draw(figure, "The chance of each age from 0 to 100", width, floor, [
    ...ticks.map((age) => shape("text", { x: x(age), y: floor + 17 }, age < 100 ? age : "100+")),
    apparent && shape("path", { class: "apparent", d: `M${trace(apparent)}` }),
    ...(real ? [
      shape("path", { class: "real share", d: `M${x(threshold)},${floor}L${trace(real, threshold)}V${floor}Z` }),
      shape("path", { class: "real", d: `M${trace(real)}` }),
      shape("line", { class: "mark", x1: x(threshold), x2: x(threshold), y1: top - 4, y2: floor }),
      shape("text", { x: x(threshold), y: top - 9 }, `${threshold}+`),
    ] : []),
  ]);
}

/** The change and its interval, beside zero. */
export function drawInterval(figure, { change, low, high }) {
  const [width, floor, middle] = [widthOf(figure), 56, 36];
  const reach = 1.35 * Math.max(-low, high, 1);
  const x = (value) => ((value / reach + 1) / 2) * width;
  draw(figure, `A change of between ${signed(low)} and ${signed(high)} years`, width, floor, [
    shape("line", { class: "mark", x1: x(0), x2: x(0), y1: middle - 14, y2: floor }),
    shape("line", { class: "real span", x1: x(low), x2: x(high), y1: middle, y2: middle }),
    shape("circle", { class: "real", cx: x(change), cy: middle, r: 7 }),
    shape("text", { x: x(change), y: middle - 20 }, `${signed(low)} to ${signed(high)}`),
    ...[["younger", 26], ["no change", x(0)], ["older", width - 17]].map(([word, at]) =>
      shape("text", { x: at, y: floor + 17 }, word),
    ),
  ]);
}

function widthOf(figure) {
  figure.replaceChildren(shape("svg")); // an empty figure is not laid out
  return figure.clientWidth || 400;
}

function draw(figure, label, width, floor, shapes) {
  const axis = shape("line", { class: "axis", x1: 0, x2: width, y1: floor, y2: floor });
  const attributes = { viewBox: `0 0 ${width} ${floor + AXIS_ROOM}`, role: "img", "aria-label": label };
  figure.replaceChildren(shape("svg", attributes, axis, ...shapes.filter(Boolean)));
}

function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
