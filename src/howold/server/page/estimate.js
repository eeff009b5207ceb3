// One photo: its faces, and the chosen face's ages.

import { upload } from "./api.js";
import { drawDistribution } from "./charts.js";
import { $, element } from "./dom.js";
import { Outcome } from "./outcome.js";
import { Picker } from "./picker.js";
import { LEVEL, RANGE, percent, years } from "./words.js";

// Thorough, because the page always shows an age check.
const OPTIONS = { level: LEVEL, distribution: true, thorough: true };
const PORTRAIT_SIDE = 96;

const outcome = new Outcome($("#estimate .outcome"));
export const picker = new Picker($("#estimate .picker"), { onPick: ask, onError: (error) => outcome.complain(error) });

function ask() {
  $("#unjudged").textContent = "";
  outcome.follow((signal) => upload("estimate", { file: picker.files }, OPTIONS, signal), showPicture);
}

function showPicture(picture) {
  const { faces } = picture;
  const boxes = picker.show([picture], (face) => years(face.age ?? face.apparent_age));
  $("#unjudged").textContent = unjudged(picture);
  if (!faces.length) return outcome.say("No face to judge", "Try a photo in which a face is larger and well lit.");

  const buttons = faces.map((face) => element("button", { ariaLabel: `Face ${face.face}` }, portrait(face, picture)));
  const choose = (chosen) => {
    boxes.forEach((box, n) => box.classList.toggle("chosen", n === chosen));
    buttons.forEach((button, n) => (button.ariaPressed = n === chosen));
    showFace(faces[chosen]);
  };
  faces.forEach((_, n) => (boxes[n].onclick = buttons[n].onclick = () => choose(n)));
  $("#faces").replaceChildren(...buttons);
  $("#faces").hidden = faces.length < 2;
  choose(0);
}

function portrait({ x, y, width, height }, picture) {
  const canvas = element("canvas", { width: PORTRAIT_SIDE, height: PORTRAIT_SIDE });
  const preview = $("img", picker.stage);
  preview.addEventListener("load", () => {
    const side = 1.2 * Math.max(width, height);
    const square = [x + (width - side) / 2, y + (height - side) / 2, side, side];
    const inPreview = square.map((length) => (length * preview.naturalWidth) / picture.width);
    canvas.getContext("2d").drawImage(preview, ...inPreview, 0, 0, PORTRAIT_SIDE, PORTRAIT_SIDE);
  });
  return canvas;
}

function unjudged({ skipped_faces: count, first_frame_only: animated }) {
  const small = count && `${count} ${count > 1 ? "faces are" : "face is"} too small to judge.`;
  return [small, animated && "Only the first frame was read."].filter(Boolean).join(" ");
}

function showFace(face) {
  const failed = face.status !== "ok";
  const cause = face.message ? `: ${face.message}` : "";
  $("#failure").textContent = failed ? `The model gave no age (${face.status})${cause}` : "";
  $("#reading").hidden = failed;
  showAge("#age", face.age, face.age_low, face.age_high);
  showAge("#looks", face.apparent_age, face.apparent_low, face.apparent_high);
  $("#spoken").textContent = failed ? "" : `Face ${face.face}. ${$("#reading .figures").innerText}`;
  $("#check").hidden = !face.distribution;
  ($("#threshold").oninput = () => showChance(face))();
}

function showAge(place, age, low, high) {
  $(place).textContent = years(age);
  const missing = `This model gives ${age === null ? "none" : "no range"}`;
  $(`${place}-range`).textContent = low === null ? missing : `${RANGE}: ${years(low)}–${years(high)}`;
}

/** Read from the distribution, so that moving the slider asks no model again. */
function showChance({ distribution, apparent_distribution: apparent }) {
  const threshold = $("#threshold").valueAsNumber;
  drawDistribution($("#distribution"), distribution, apparent, threshold);
  $("#threshold-age").textContent = threshold;
  $("#chance").value = distribution ? percent(distribution.slice(threshold).reduce((sum, chance) => sum + chance)) : "";
}
