// Numbers as people read them. What is not known reads "unknown", never 0.

export const UNKNOWN = "unknown";
/** Stands for a figure where nothing was spent. */
export const NOTHING = "–";

const whole = new Intl.NumberFormat("en-US");
const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const cents = new Intl.NumberFormat("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const small = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const count = (n) => (n == null ? UNKNOWN : whole.format(n));
export const compact = (n) => (n == null ? UNKNOWN : brief.format(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const moment = (epoch) => calendar.format(epoch * 1000);
export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);

/** Smaller sums get more decimals, as in the terminal, so that cheap calls can be told apart. */
export function dollars(usd) {
  if (usd == null) return UNKNOWN;
  if (usd === 0) return "$0";
  if (usd < 0.0001) return `$${small.format(usd)}`;
  return `$${usd < 1 ? usd.toFixed(usd < 0.01 ? 6 : 4) : cents.format(usd)}`;
}

export function duration(seconds) {
  if (seconds == null) return UNKNOWN;
  if (seconds < 0.00095) return seconds > 0 ? "<1 ms" : "0 s";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${Number(seconds.toFixed(seconds < 10 ? 2 : 1))} s`;
  const rounded = Math.round(seconds);
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  return `${Math.floor(rounded / 3600)} h ${Math.floor((rounded % 3600) / 60)} min`;
}

export function bytes(size) {
  if (size == null) return UNKNOWN;
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}
