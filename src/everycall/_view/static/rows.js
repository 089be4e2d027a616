// One row of the timeline: its label, its figures and its bars.

import { h } from "everycall/dom.js";
import { duration, plural } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { costText, firstChunk, isSpend, tokensText, unknownParts } from "everycall/totals.js";

const MAX_INDENT = 12;
const SHORTEST_BACKOFF_S = 0.01;
const BAR_TITLES = { gap: "Wait between attempts", wait: "Until the first chunk" };

export const modelName = (attempt) => attempt.model ?? attempt.response_model ?? "unknown model";

function outcomeBadge({ record, marks }) {
  const { outcome, status, error_type } = record;
  if (marks.broken) return badge("broken", `stream ${outcome === "error" ? "broke" : outcome}`);
  if (outcome === "ok") return null;
  if (outcome !== "error") return badge(outcome, outcome);
  return badge("failure", status >= 300 ? `HTTP ${status}` : (error_type ?? "error"));
}

/** @param {TreeNode} node */
export function attemptBadges(node) {
  const { record, move, isRetry, gap } = node;
  const waited = gap >= SHORTEST_BACKOFF_S ? `, waited ${duration(gap)}` : "";
  return [
    outcomeBadge(node),
    isRetry && badge("retry", `retry${waited}`),
    move && badge("fallback", move.reason === "cooldown" ? `${move.degrade_from} cooling` : record.leg),
    record.aux_task != null && badge("aux", record.aux_task),
    record.has_refusal && badge("warning", "refusal"),
    !isSpend(record) && badge("plain", record.source),
    !record.has_refusal &&
      ["length", "content_filter"].includes(record.finish_reason) &&
      badge("warning", record.finish_reason),
  ];
}

/** @param {FallbackEvent} event */
export function describeMove(event) {
  if (event.name === "recover") return `${event.leg} recovered after ${duration(event.down_s)}`;
  return `${event.degrade_from} → ${event.degrade_to}`;
}

const name = (text) => h("span.name", { title: text }, text);
const note = (text) => h("span.note", { title: text }, text);

const LABELS = {
  step: (node) => [
    icon(node.record.kind),
    name(node.name),
    outcomeBadge(node),
    note(node.record.name === node.record.kind ? (node.record.session_id ?? "") : node.record.kind),
  ],
  call: ({ record, children }) => [
    icon("retry"),
    name(plural(children.filter((child) => child.kind === "attempt").length, "attempt")),
    record.outcome === "error" && badge("failure", "all failed"),
    note(record.outcome === "ok" ? `answered by ${modelName(record)}` : ""),
  ],
  attempt: (node) => [
    icon(node.record.outcome),
    name(modelName(node.record)),
    attemptBadges(node),
    note(node.record.tool_names ? `→ ${node.record.tool_names.join(", ")}` : ""),
  ],
  event: ({ record }) => [
    icon(record.name === "recover" ? "recover" : "fallback"),
    name(describeMove(record)),
    note(record.reason ?? ""),
  ],
};

/** When a node ends, as far as is known: an interrupted record has no end. */
export const endOf = (node, now) => node.end ?? (node.record.outcome === "running" ? now : node.start);

/** @param {TreeNode} node */
export function durationText(node, now) {
  if (node.kind === "attempt" && node.record.duration_s != null) return duration(node.record.duration_s);
  const known = node.end != null || node.record.outcome === "running";
  return duration(known ? endOf(node, now) - node.start : null);
}

/** @param {TreeNode} node */
function toneOf({ kind, record, marks, move }) {
  if (kind !== "attempt") return kind === "step" && marks.error ? "step-error" : kind;
  if (marks.broken) return "broken";
  if (record.outcome !== "ok") return record.outcome;
  if (move) return "fallback";
  return marks.aux ? "aux" : "ok";
}

/**
 * The stretches of time that a row draws, as [tone, start, end]. A folded call draws its attempts'.
 * @param {TreeNode} node
 */
function stretches(node, now, folded) {
  if (node.kind === "call" && folded) return node.children.flatMap((child) => stretches(child, now, false));
  const { start, gap, record } = node;
  return [
    gap >= SHORTEST_BACKOFF_S && ["gap", start - gap, start],
    [toneOf(node), start, endOf(node, now)],
    node.kind === "attempt" && firstChunk(record) != null && ["wait", start, start + firstChunk(record)],
  ].filter(Boolean);
}

/**
 * Returns the row, and a function that lays its bars out on a time axis.
 * @param {TreeNode} node
 */
export function drawRow(node, { now, folded }) {
  const bars = stretches(node, now, folded).map(([tone, start, end]) => ({
    element: h("i.bar", {
      "data-tone": tone,
      title: BAR_TITLES[tone] && `${BAR_TITLES[tone]}: ${duration(end - start)}`,
    }),
    start,
    end,
  }));
  const { totals, kind } = node;
  const figure = (column, text) =>
    h(`span.figure.${column}`, { "data-faint": !/\d/.test(text), title: unknownParts(totals) || null }, text);
  const element = h(
    "div.row",
    {
      role: "treeitem",
      "data-kind": kind,
      "data-id": node.id,
      "aria-level": node.depth + 1,
      "aria-expanded": node.children.length ? String(!folded) : null,
    },
    h(
      "span.label",
      { style: { "--depth": Math.min(node.depth, MAX_INDENT) } },
      h("span.twisty", {}, node.children.length > 0 && icon("chevron")),
      LABELS[kind](node),
      folded && kind === "step" && totals.failed > 0 && badge("failure", `${totals.failed} failed`),
    ),
    figure("tokens", totals.attempts ? tokensText(totals) : ""),
    figure("cost", totals.attempts ? costText(totals) : ""),
    h("span.figure.time", {}, kind === "event" ? "" : durationText(node, now)),
    h(
      "span.track",
      {},
      bars.map((bar) => bar.element),
    ),
  );
  const layOut = (from, to) => {
    const at = (time) => Math.max(0, Math.min(100, ((time - from) / (to - from)) * 100));
    for (const { element, start, end } of bars) {
      element.hidden = end < from || start > to;
      element.style.left = `${at(start)}%`;
      element.style.width = `${at(end) - at(start)}%`;
    }
  };
  return { element, layOut };
}
