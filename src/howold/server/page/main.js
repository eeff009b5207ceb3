// Starts the page: the token, what the server says of itself, the tabs, and photos dropped or pasted anywhere.

import { connect } from "./api.js";
import { after, before } from "./compare.js";
import { $ } from "./dom.js";
import { picker } from "./estimate.js";
import { sentence } from "./words.js";

async function start(token) {
  try {
    describe(await connect(token));
    lock(false);
    dispatchEvent(new Event("unlocked"));
    if (token) $("#tabs [aria-selected=true]").focus();
  } catch (error) {
    if (error.status !== 401) $("#unreachable").textContent = sentence(error.message);
    else if (token) $("#unlock .error").textContent = sentence(error.message);
  }
}

function lock(locked) {
  $("#unlock").hidden = !locked;
  $("#tasks").hidden = $("#tabs").hidden = locked;
  $("#unlock .error").textContent = $("#unreachable").textContent = $("#token").value = "";
  if (locked) $("#token").focus();
}

function describe({ model, terms, detector_terms: detectorTerms, sends_faces: sendsFaces }) {
  $("#privacy").className = sendsFaces ? "note" : "quiet";
  $("#privacy").textContent = sendsFaces
    ? `Each face is sent on to ${model}, which may keep it and charge for it. This server keeps no photo.`
    : `Photos go only to the howold server at ${location.host}, which keeps none.`;
  const own = terms ? `Terms: ${sentence(terms)}` : "Its maker's terms apply.";
  $("#terms").textContent =
    terms === detectorTerms
      ? `Model: ${model}. Terms of the model and the face detector: ${terms}`
      : `Model: ${model}. ${own} The face detector's terms: ${detectorTerms}`;
}

const tabs = [...$("#tabs").children];

function select(chosen) {
  for (const tab of tabs) {
    Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
    $(`#${tab.getAttribute("aria-controls")}`).hidden = tab !== chosen;
  }
  chosen.focus();
}

function takeAnywhere(event, files) {
  if (!files.length) return;
  event.preventDefault(); // or the browser would leave the page to show the file
  if ($("#tasks").hidden) return;
  ($("#compare").hidden ? picker : before.files.length ? after : before).take(files);
}

tabs.forEach((tab, n) => {
  tab.onclick = () => select(tab);
  tab.onkeydown = ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") select(tabs[1 - n]);
  };
});
$("#unlock").onsubmit = (event) => {
  event.preventDefault();
  start($("#token").value.trim());
};
addEventListener("locked", () => lock(true));
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => takeAnywhere(event, event.dataTransfer.files));
addEventListener("paste", (event) => takeAnywhere(event, event.clipboardData.files));
start();
