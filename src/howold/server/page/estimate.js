// One photo or clip: the server's verdict on all of it, its faces, and the chosen face's ages.

import { upload } from "./api.js";
import { drawDistribution } from "./charts.js";
import { $, element } from "./dom.js";
import { Outcome } from "./outcome.js";
import { Picker } from "./picker.js";
import { LEVEL, RANGE, percent, sentence, years } from "./words.js";

const PORTRAIT_SIDE = 96;
const TYPING_MILLISECONDS = 400;
const SIGNS = { over: "✓", under: "✕", undetermined: "?" };
const CAUSES = { small: "too small", suspected: "unclear" };

const outcome = new Outcome($("#estimate .outcome"));
export const picker = new Picker($("#estimate .picker"), { onPick: ask, onError: (error) => outcome.complain(error) });

// Only the server decides, so a new limit is a new request.
$("#limit").oninput = () => picker.files.length && ask({ delay: TYPING_MILLISECONDS, scroll: false });

function ask(manner) {
  const send = (signal) => {
    const { validity, valueAsNumber: over, min, max } = $("#limit");
    if (!validity.valid) throw new Error(`the age limit must be a whole number from ${min} to ${max}`);
    return upload("check", { file: picker.files }, { over, level: LEVEL, distribution: true }, signal);
  };
  outcome.follow(send, showCheck, manner);
}

function showCheck(check) {
  const { decision, reason, limit } = check;
  const verdicts = {
    over: `Passes: ${limit} or over`,
    under: `Does not pass: under ${limit}`,
    undetermined: "Does not pass: undetermined",
  };
  $("#decision").dataset.decision = decision;
  $("#decision .sign").textContent = SIGNS[decision];
  $("#decision h2").textContent = verdicts[decision];
  $("#decision p").textContent = sentence(reason);
  $("#unjudged").textContent = unjudged(check);
  showFaces(check);
  $("#spoken").textContent = `${verdicts[decision]}. ${sentence(reason)}`;
}

function showFaces(check) {
  const { judged, skipped, limit } = check;
  const isClip = check.duration !== null;
  const marks = [
    ...judged.map((face) => ({ ...face, kind: face.decision, label: `${SIGNS[face.decision]} ${ageOf(face)}` })),
    ...skipped.map((face) => ({ ...face, kind: "skipped", label: CAUSES[face.cause] ?? "not judged" })),
  ];
  const boxes = picker.show([check], () => marks);
  // In a clip, each box belongs to its own frame.
  boxes.forEach((box, n) => (box.hidden = isClip && marks[n].time !== check.preview_time));
  const buttons = judged.map((face) => {
    const sign = element("span", { className: "sign" }, SIGNS[face.decision]);
    const likeness = isClip ? `Face ${face.face}, ${seen(face)}` : portrait(face, check);
    const ariaLabel = `${isClip ? likeness : `Face ${face.face}`}: ${face.decision}`;
    const button = element("button", { ariaLabel, className: isClip ? "timed" : "" }, likeness, sign);
    button.dataset.decision = face.decision;
    return button;
  });
  const choose = (chosen) => {
    boxes.forEach((box, n) => box.classList.toggle("chosen", n === chosen));
    buttons.forEach((button, n) => (button.ariaPressed = n === chosen));
    showFace(judged[chosen], limit);
  };
  buttons.forEach((button, n) => (button.onclick = () => choose(n)));
  boxes.slice(0, judged.length).forEach((box, n) => (box.onclick = () => choose(n)));
  $("#faces").replaceChildren(...buttons);
  $("#faces").hidden = judged.length < 2;
  $("#face").hidden = !judged.length;
  // The verdict on a lone face says it all.
  $("#ruling").hidden = judged.length === 1 && !isClip && check.reason.includes(judged[0].reason);
  // Start with a face that explains the verdict, not with the adult beside a child.
  if (judged.length) choose(Math.max(judged.findIndex((face) => face.decision === check.decision), 0));
}

const ageOf = (face) => years(face.age ?? face.apparent_age);
const seen = (face) => `from ${face.first_seen.toFixed(1)} to ${face.last_seen.toFixed(1)} s`;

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

function unjudged({ skipped, unread, duration, reason, preview_time: shown }) {
  const count = skipped.length;
  const times = () => [...new Set(skipped.map(({ time }) => time).sort((a, b) => a - b).map((time) => time.toFixed(1)))];
  const where = duration === null ? "marked with dashes" : `at ${times().join(", ")} s`;
  return [
    duration !== null && `The picture is the clip's frame at ${shown.toFixed(1)} s; ${duration.toFixed(1)} seconds were checked.`,
    count && `Not judged: ${count} face${count > 1 ? "s" : ""}, ${where}.`,
    unread && !reason.includes(unread) && `Not read: ${unread}.`,
  ].filter(Boolean).join(" ");
}

function showFace(face, limit) {
  const failed = face.status !== "ok";
  const cause = face.message ? `: ${face.message}` : "";
  const when = "first_seen" in face ? `, ${seen(face)}` : "";
  $("#ruling").replaceChildren(element("b", {}, `Face ${face.face}${when}: `), `${face.reason}.`);
  $("#failure").textContent = failed ? `The model gave no age (${face.status})${cause}` : "";
  $("#reading").hidden = failed;
  showAge("#age", face.age, face.age_low, face.age_high);
  showAge("#looks", face.apparent_age, face.apparent_low, face.apparent_high);
  $("#spoken").textContent = `${$("#ruling").textContent} ${failed ? "" : $("#reading .figures").innerText}`;
  drawDistribution($("#distribution"), face.distribution, face.apparent_distribution, limit);
  const chance = face[`over_${limit}`];
  $("#odds").hidden = chance === null;
  $("#odds span").textContent = `Chance that this face is ${limit} or over`;
  $("#chance").textContent = chance === null ? "" : percent(chance);
}

function showAge(place, age, low, high) {
  $(place).textContent = years(age);
  const missing = `This model gives ${age === null ? "none" : "no range"}`;
  $(`${place}-range`).textContent = low === null ? missing : `${RANGE}: ${years(low)}–${years(high)}`;
}
