// One row of the timeline: its label, its figures and its bars.

import { h } from "everycall/dom.js";
import { duration } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { SHORTEST_BACKOFF_S, labelOf } from "everycall/labels.js";
import { costText, firstChunk, tokensText, unknownParts } from "everycall/totals.js";

const MAX_INDENT = 12;
const BAR_TITLES = { gap: "Wait between attempts", wait: "Until the first chunk" };

/** @param {TreeNode} node */
function drawLabel(node) {
  const label = labelOf(node);
  return [
    icon(label.icon),
    h("span.name", { title: label.name }, label.name),
    label.badges.map(([tone, text]) => badge(tone, text)),
    h("span.note", { title: label.note }, label.note),
  ];
}

/** Whether its process died before it ended. Its bar then fades out towards the end of the axis. */
export const isOpenEnded = (node) => node.end == null && node.record.outcome === "interrupted";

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
    [toneOf(node), start, isOpenEnded(node) ? Infinity : endOf(node, now)],
    node.kind === "attempt" && firstChunk(record) != null && ["wait", start, start + firstChunk(record)],
  ].filter(Boolean);
}

/**
 * Returns the row, and a function that lays its bars out on a time axis.
 * @param {TreeNode} node
 * @param {{now: number, folded: boolean, totals: Totals}} state `totals` are of what the filters let through.
 */
export function drawRow(node, { now, folded, totals }) {
  const bars = stretches(node, now, folded).map(([tone, start, end]) => ({
    element: h("i.bar", {
      "data-tone": tone,
      "data-open-ended": end === Infinity,
      title: BAR_TITLES[tone] && `${BAR_TITLES[tone]}: ${duration(end - start)}`,
    }),
    start,
    end,
  }));
  const { kind } = node;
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
      drawLabel(node),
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
