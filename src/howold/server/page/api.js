// Calls to the server. A failure is an Error whose message is fit to show.

const TOKEN_KEY = "howold-token";
let token = null;
let maxUploadBytes = Infinity;

export async function connect(newToken) {
  try {
    token = newToken ?? sessionStorage.getItem(TOKEN_KEY);
    if (newToken) sessionStorage.setItem(TOKEN_KEY, newToken);
  } catch {
    // Storage is blocked, so the token lasts until a reload.
  }
  const about = await call("about");
  maxUploadBytes = about.max_upload_bytes;
  return about;
}

/** `files` maps each field's name to a list of files. */
export async function upload(path, files, options, signal) {
  // The server hangs up on an oversized upload, which a browser reports as a bare network error.
  if (Object.values(files).flat().reduce((bytes, file) => bytes + file.size, 0) > maxUploadBytes) {
    throw new Error(`the upload is over the limit of ${maxUploadBytes / 1e6} MB`);
  }
  const body = new FormData();
  for (const [field, list] of Object.entries(files)) list.forEach((file) => body.append(field, file));
  return call(`${path}?${new URLSearchParams({ ...options, preview: true })}`, { method: "POST", body, signal });
}

async function call(path, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new Error("the server cannot be reached, or the file cannot be read");
  });
  if (response.ok) return response.json();
  const { detail = `the server answered ${response.status}` } = await response.json().catch(() => ({}));
  if (response.status === 401) dispatchEvent(new Event("locked"));
  throw Object.assign(new Error(detail), { status: response.status });
}
