// Numbers as people read them.

export const LEVEL = 0.9;
export const RANGE = `${LEVEL * 100}% range`;

export const years = (age) => (age === null ? "–" : age.toFixed(0));

export const signed = (change) => (change < 0 ? "−" : change > 0 ? "+" : "") + Math.abs(change).toFixed(1);

/** Never rounds to certainty. */
export function percent(chance) {
  if (chance > 0.999) return ">99.9%";
  return chance < 0.001 ? "<0.1%" : `${(chance * 100).toFixed(1)}%`;
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
