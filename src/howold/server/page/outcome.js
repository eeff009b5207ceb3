// The card that shows one of four things: a message, work under way, an error or a result.

import { $ } from "./dom.js";
import { sentence } from "./words.js";

export class Outcome {
  #latest = new AbortController();

  constructor(root) {
    this.root = root;
  }

  /** Shows what `ask(signal)` gives, unless a newer request has replaced it. */
  async follow(ask, show) {
    this.#latest.abort();
    const { signal } = (this.#latest = new AbortController());
    this.say("Looking…", "", { working: true });
    try {
      const answer = await ask(signal);
      if (signal.aborted) return;
      this.#only(".result");
      show(answer);
    } catch (error) {
      if (signal.aborted) return;
      this.#only(null);
      this.complain(error);
    }
    this.root.scrollIntoView({ block: "nearest" });
  }

  say(title, text, { working = false } = {}) {
    this.#only(".message");
    this.root.classList.toggle("working", working);
    $(".message h2", this.root).textContent = title;
    $(".message p", this.root).textContent = text;
  }

  complain(error) {
    $(".error", this.root).textContent = sentence(error.message);
  }

  #only(shown) {
    $(".error", this.root).textContent = "";
    for (const part of [".message", ".result"]) $(part, this.root).hidden = part !== shown;
  }
}
