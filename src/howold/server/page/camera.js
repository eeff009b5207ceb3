import { $ } from "./dom.js";

/** Browsers give a page the camera only on localhost or over HTTPS. */
export const hasLiveCamera = Boolean(navigator.mediaDevices?.getUserMedia);

const CAUSES = { NotAllowedError: "permission was refused", NotFoundError: "none was found" };

/** A JPEG file, or null if the user cancels. The camera is on only while its dialog is open. */
export async function takePhoto() {
  const dialog = $("#camera");
  const video = $("video", dialog);
  const wanted = { video: { facingMode: "user", width: { ideal: 1280 } } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch((error) => {
    throw new Error(`the camera cannot be used: ${CAUSES[error.name] ?? error.message}`);
  });
  try {
    if (dialog.open) return null; // a second click while the first was waiting
    video.srcObject = stream;
    await video.play();
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
    return dialog.returnValue === "take" ? await frameOf(video) : null;
  } finally {
    stream.getTracks().forEach((track) => track.stop());
  }
}

async function frameOf(video) {
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  return new File([await canvas.convertToBlob({ type: "image/jpeg", quality: 0.95 })], "camera.jpg");
}
