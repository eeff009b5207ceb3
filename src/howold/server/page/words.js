// Numbers as people read them.

export const LEVEL = 0.9;
export const RANGE = `${LEVEL * 100}% range`;

/** A half goes to the even year, as in the command. */
const WHOLE_YEARS = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });

export const years = (age) => (age === null ? "–" : WHOLE_YEARS.format(age));

export const signed = (change) => (change < 0 ? "−" : change > 0 ? "+" : "") + Math.abs(change).toFixed(1);

/** Takes a row's four decimals. Never rounds to certainty, nor up to a pass mark. */
export function percent(chance) {
  if (chance > 0.999) return ">99.9%";
  return chance < 0.001 ? "<0.1%" : `${(Math.floor(Math.round(chance * 1e4) / 10) / 10).toFixed(1)}%`;
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
