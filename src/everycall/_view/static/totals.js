// Sums over the attempts under a step, a filter or a bar of a chart. The rules and field names are
// those of a run's own totals (_records/totals.py), and a test holds the two together.

import { NOTHING, UNKNOWN, compact, count, dollars } from "everycall/format.js";

const COUNTS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"];

export const isSpend = (attempt) => attempt.source === "live" || attempt.source === "manual";

/**
 * Whether the provider took the request: only then can there be chunks, usage and cost.
 * @param {Outline} attempt
 */
export const wasAccepted = ({ status, outcome }) => outcome !== "refused" && (status == null || status < 300);

/** The body of a refusal arrives as a chunk too, but says nothing of the model's speed. */
export const firstChunk = (attempt) =>
  attempt.streaming && wasAccepted(attempt) ? attempt.first_chunk_s : null;

/** @returns {Totals} */
export function noTotals() {
  return {
    attempts: 0,
    failed: 0,
    refused: 0,
    usage: {},
    cost_usd: 0,
    unknown_usage: 0,
    unpriced: 0,
    estimated_cost_usd: 0,
  };
}

/** @param {Outline} attempt */
export function totalsOf(attempt) {
  const totals = noTotals();
  totals.attempts = 1;
  totals.failed = Number(attempt.outcome === "error");
  totals.refused = Number(attempt.outcome === "refused");
  if (!isSpend(attempt)) return totals;
  if (!attempt.usage) totals.unknown_usage = Number(wasAccepted(attempt));
  if (attempt.cost_usd == null) {
    totals.unpriced = Number(Boolean(attempt.usage));
    totals.estimated_cost_usd = attempt.estimated_cost_usd ?? 0;
  } else {
    totals.unpriced = Number(attempt.unpriced_fees.length > 0);
    totals.cost_usd = attempt.cost_usd;
  }
  totals.usage = { ...attempt.usage };
  return totals;
}

/**
 * @param {Totals} sum
 * @param {Totals} part
 */
export function addTotals(sum, part) {
  sum.attempts += part.attempts;
  sum.failed += part.failed;
  sum.refused += part.refused;
  sum.cost_usd += part.cost_usd;
  sum.unknown_usage += part.unknown_usage;
  sum.unpriced += part.unpriced;
  sum.estimated_cost_usd += part.estimated_cost_usd;
  for (const name of COUNTS) {
    if (part.usage[name] != null) sum.usage[name] = (sum.usage[name] ?? 0) + part.usage[name];
  }
  return sum;
}

export function tokensOf({ usage }) {
  const { input_tokens: input, output_tokens: output } = usage;
  return input == null && output == null ? null : (input ?? 0) + (output ?? 0);
}

/**
 * "≥" marks a sum with unknown parts, and "~" one with estimates; "–" means that nothing was spent.
 * @param {Totals} totals
 */
export function costText(totals) {
  const partial = totals.unknown_usage + totals.unpriced > 0;
  if (totals.estimated_cost_usd)
    return `${totals.unpriced ? "≥ " : ""}~${dollars(totals.cost_usd + totals.estimated_cost_usd)}`;
  if (totals.cost_usd) return (partial ? "≥ " : "") + dollars(totals.cost_usd);
  if (partial) return UNKNOWN;
  return tokensOf(totals) == null ? NOTHING : dollars(0);
}

/** @param {Totals} totals */
export function tokensText(totals) {
  const tokens = tokensOf(totals);
  if (tokens == null) return totals.unknown_usage ? UNKNOWN : NOTHING;
  return (totals.unknown_usage ? "≥ " : "") + compact(tokens);
}

export function unknownParts({ unknown_usage, unpriced, refused }) {
  const parts = [
    unknown_usage && `${count(unknown_usage)} without usage`,
    unpriced && `${count(unpriced)} unpriced`,
    refused && `${count(refused)} refused by a budget`,
  ];
  return parts.filter(Boolean).join(", ");
}
