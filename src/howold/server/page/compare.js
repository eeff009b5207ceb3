// Before and after.

import { upload } from "./api.js";
import { drawInterval } from "./charts.js";
import { $ } from "./dom.js";
import { Outcome } from "./outcome.js";
import { Picker } from "./picker.js";
import { LEVEL, RANGE, signed, years } from "./words.js";

const VERDICTS = { older: "Looks older", younger: "Looks younger", "no detectable change": "No detectable change" };

const outcome = new Outcome($("#compare .outcome"));
export const [before, after] = [...document.querySelectorAll("#compare .picker")].map(
  (root) => new Picker(root, { onPick: ask, onError: (error) => outcome.complain(error) }),
);

function ask() {
  if (!before.files.length || !after.files.length) return;
  const files = { before: before.files, after: after.files };
  outcome.follow((signal) => upload("compare", files, { level: LEVEL }, signal), showChange);
}

function showChange(answer) {
  for (const [side, picker] of Object.entries({ before, after })) {
    const marks = ({ faces }) => faces.map((face) => ({ ...face, label: years(face.apparent_age ?? face.age) }));
    const boxes = picker.show(answer.pictures[side], marks);
    boxes.forEach((box) => box.classList.add("chosen"));
    $(`#${side}`).textContent = answer[side].toFixed(1);
  }
  $("#verdict").textContent = $("#spoken").textContent = VERDICTS[answer.verdict];
  $("#change").textContent = signed(answer.change);
  drawInterval($("#interval"), answer);
  $("#sensitivity").textContent =
    `The ${RANGE} of the change is ${signed(answer.low)} to ${signed(answer.high)} years. ` +
    `With these photos, a change under ${answer.smallest_detectable.toFixed(1)} years cannot be told from noise.`;
  $("#notes").textContent = answer.notes.join(" ");
}
