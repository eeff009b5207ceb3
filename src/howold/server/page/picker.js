// A place to drop, choose or take photos, which then shows them with their boxes.

import { hasLiveCamera, takePhoto } from "./camera.js";
import { $, element } from "./dom.js";

export class Picker {
  files = [];

  constructor(root, { onPick, onError }) {
    const { name, invitation } = root.dataset;
    const several = "several" in root.dataset;
    root.append($("#picker").content.cloneNode(true));
    Object.assign(root, { role: "group", ariaLabel: name });
    $("h2", root).textContent = name;
    $(".invitation b", root).textContent = invitation;
    $(".files", root).multiple = several;
    if (several) $(".choose", root).textContent = "Choose photos";
    if ("clips" in root.dataset) {
      $(".files", root).accept += ",video/*";
      $(".choose", root).textContent = "Choose a file";
      $(".invitation span", root).textContent = "JPEG, PNG, HEIC, MP4, MOV and more";
    }
    this.stage = $(".stage", root);

    this.take = (files) => {
      if (!files.length) return;
      if (files.length > 1 && !several) return onError(new Error("give one file at a time"));
      this.files = [...files];
      this.stage.replaceChildren(...this.files.map(thumbnail));
      onPick();
    };
    for (const input of root.querySelectorAll("input")) {
      input.onchange = () => {
        this.take(input.files);
        input.value = ""; // so that the same file can be tried again
      };
    }
    $(".choose", root).onclick = () => $(".files", root).click();
    $(".shoot", root).onclick = () =>
      hasLiveCamera ? takePhoto().then((file) => file && this.take([file]), onError) : $(".capture", root).click();
    root.ondragover = () => root.classList.add("dragged");
    root.ondragleave = () => root.classList.remove("dragged");
    root.ondrop = (event) => {
      event.preventDefault();
      event.stopPropagation();
      root.classList.remove("dragged");
      this.take(event.dataTransfer.files);
    };
  }

  /** Shows the server's upright previews, with a box for each of `marks(picture)`, and returns the boxes. */
  show(pictures, marks) {
    this.stage.replaceChildren(...pictures.map((picture) => photo(picture, marks(picture))));
    return [...this.stage.querySelectorAll(".box")];
  }
}

/** Until the server's preview comes: the photo if this browser can read it, or else its name. */
function thumbnail(file) {
  const image = element("img", { className: "pending", alt: file.name, src: URL.createObjectURL(file) });
  image.onerror = () => image.replaceWith(element("span", { className: "pending" }, file.name));
  for (const end of ["load", "error"]) image.addEventListener(end, () => URL.revokeObjectURL(image.src));
  return image;
}

function photo({ preview, width, height }, marks) {
  const boxes = marks.map(({ label, kind, ...face }) => {
    const box = element("div", { className: "box", ariaHidden: "true" }, element("span", {}, label));
    if (kind) box.dataset.decision = kind;
    const shares = { left: face.x / width, top: face.y / height, width: face.width / width, height: face.height / height };
    for (const [side, share] of Object.entries(shares)) box.style[side] = `${share * 100}%`;
    return box;
  });
  const frame = element("div", { className: "photo" }, element("img", { src: preview, alt: "Your photo" }), ...boxes);
  frame.style.setProperty("--shape", width / height);
  return frame;
}
