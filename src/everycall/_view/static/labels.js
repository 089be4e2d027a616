// What each row of the timeline says. No DOM here: rows draw these words, and the search reads them.

import { duration, plural } from "everycall/format.js";
import { isSpend } from "everycall/totals.js";

export const SHORTEST_BACKOFF_S = 0.01;

export const modelName = (attempt) => attempt.model ?? attempt.response_model ?? "unknown model";

/** @param {FallbackEvent} event */
export function describeMove(event) {
  if (event.name === "recover") return `${event.leg} recovered after ${duration(event.down_s)}`;
  return `${event.degrade_from} → ${event.degrade_to}`;
}

/** @param {TreeNode} node */
function outcomeBadge({ record, marks }) {
  const { outcome, status, error_type } = record;
  if (marks.broken) return ["broken", `stream ${outcome === "error" ? "broke" : outcome}`];
  if (outcome === "ok") return null;
  if (outcome !== "error") return [outcome, outcome];
  return ["failure", status >= 300 ? `HTTP ${status}` : (error_type ?? "error")];
}

/** @param {TreeNode} node */
function attemptBadges(node) {
  const { record, move, isRetry, gap, turnedDown } = node;
  const waited = gap >= SHORTEST_BACKOFF_S ? `, waited ${duration(gap)}` : "";
  const isCutShort = ["length", "content_filter"].includes(record.finish_reason);
  return [
    outcomeBadge(node),
    turnedDown && ["failure", turnedDown.error_type ?? "not accepted"],
    isRetry && ["retry", `retry${waited}`],
    move && ["fallback", move.reason === "cooldown" ? `${move.degrade_from} cooling` : record.leg],
    record.aux_task != null && ["aux", record.aux_task],
    record.has_refusal ? ["warning", "refusal"] : isCutShort && ["warning", record.finish_reason],
    !isSpend(record) && ["plain", record.source],
  ];
}

const LABELS = {
  step: (node) => ({
    icon: node.record.kind,
    name: node.name,
    badges: [outcomeBadge(node)],
    note: node.record.name === node.record.kind ? node.record.session_id : node.record.kind,
  }),
  call({ record, children }) {
    const attempts = children.filter((child) => child.kind === "attempt");
    const last = attempts.find((child) => child.record === record);
    const hasFailed = record.outcome === "error" || Boolean(last.turnedDown);
    return {
      icon: "retry",
      name: plural(attempts.length, "attempt"),
      badges: [hasFailed && ["failure", "all failed"]],
      note: record.outcome === "ok" && !hasFailed && `answered by ${modelName(record)}`,
    };
  },
  attempt: (node) => ({
    icon: node.turnedDown ? "error" : node.record.outcome,
    name: modelName(node.record),
    badges: attemptBadges(node),
    note: node.record.tool_names && `→ ${node.record.tool_names.join(", ")}`,
  }),
  event: ({ record }) => ({
    icon: record.name === "recover" ? "recover" : "fallback",
    name: describeMove(record),
    badges: [],
    note: record.reason,
  }),
};

/**
 * @param {TreeNode} node
 * @returns {{icon: string, name: string, badges: [tone: string, text: string][], note: string}}
 */
export function labelOf(node) {
  const { icon, name, badges, note } = LABELS[node.kind](node);
  return { icon, name, badges: badges.filter(Boolean), note: note || "" };
}
