// The card that shows one of four things: a message, work under way, an error or a result.

import { $ } from "./dom.js";
import { sentence } from "./words.js";

export class Outcome {
  #latest = new AbortController();

  constructor(root) {
    this.root = root;
  }

  /** Shows what `ask(signal)` gives after `delay` milliseconds, unless a newer request has replaced it. */
  async follow(ask, show, { delay = 0, scroll = true } = {}) {
    const signal = this.#replace();
    this.root.classList.add("working");
    $(".message h2", this.root).textContent = "Looking…";
    $(".message p", this.root).textContent = "";
    this.#only(".message");
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    try {
      signal.throwIfAborted();
      const answer = await ask(signal);
      signal.throwIfAborted();
      this.#only(".result");
      show(answer);
      if (scroll) this.#bringIntoView(".result > :first-child");
    } catch (error) {
      if (signal.aborted) return;
      if (error.status !== 401) return this.complain(error, scroll);
      // The page now asks for the token, and says there what is wrong.
      addEventListener("unlocked", () => this.follow(ask, show), { once: true, signal });
    }
  }

  /** Takes the place of any result, which could be mistaken for the answer. */
  complain(error, scroll = true) {
    this.#replace();
    this.#only(null);
    $(".error", this.root).textContent = sentence(error.message);
    if (scroll) this.#bringIntoView(".error");
  }

  #replace() {
    this.#latest.abort();
    this.#latest = new AbortController();
    return this.#latest.signal;
  }

  #only(shown) {
    $(".error", this.root).textContent = $("#spoken").textContent = "";
    for (const part of [".message", ".result"]) $(part, this.root).hidden = part !== shown;
  }

  /** Together with the photo, which a phone shows above it. */
  #bringIntoView(part) {
    for (const shown of [$(part, this.root), $(".stage", this.root.parentElement)]) {
      shown.scrollIntoView({ block: "nearest" });
    }
  }
}
