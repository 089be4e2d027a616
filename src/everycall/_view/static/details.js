// The pane beside the timeline, for one attempt or step.

import { clipped, code, drawReply, drawSent } from "everycall/conversation.js";
import { emptyState, fill, fold, h, refill } from "everycall/dom.js";
import {
  UNKNOWN,
  bytes,
  count,
  dollars,
  duration,
  moment,
  parseExact,
  percent,
  pretty,
} from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { linkTo } from "everycall/route.js";
import { attemptBadges, describeMove, durationText, modelName } from "everycall/rows.js";
import { source } from "everycall/source.js";
import { costText, firstChunk, isSpend, tokensText, unknownParts, wasAccepted } from "everycall/totals.js";

const MEANINGS = {
  abandoned: "The caller closed or dropped it before its end.",
  cancelled: "It was cancelled before its end.",
  interrupted: "The process died before it ended.",
  refused: "A budget refused it, so it was not sent.",
  waiting: "It stopped to wait for an answer from outside.",
};
const PLACE = [
  "caller",
  "session_id",
  "turn_id",
  "task_id",
  "platform",
  "aux_task",
  "trace_id",
  "parent_span_id",
];
const REQUEST = ["api", "provider", "base_url", "leg", "source", "streaming", "max_tokens", "message_count"];
const RESULT = [
  "status",
  "response_model",
  "finish_reason",
  "provider_finish_reason",
  "provider_request_id",
  "response_id",
  "cost_source",
];

export function stat(label, value, detail) {
  return h(
    "div.stat",
    {},
    h("dt", {}, label),
    h("dd", {}, h("b", {}, value), h("small", { title: detail || null }, detail)),
  );
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value !== undefined);
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => [
      h("dt", {}, name),
      h("dd", {}, clipped("div", pretty(typeof value === "string" ? value : JSON.stringify(value)))),
    ]),
  );
}

const fieldsOf = (record, names) => names.map((name) => [name, record[name]]);
const section = (title, ...content) => h("section", {}, h("h3", {}, title), content);

function objectFold(title, text) {
  const pairs = Object.entries(parseExact(text));
  return pairs.length > 0 && fold(`${title} (${pairs.length})`, () => facts(pairs));
}

/** @param {Timed & {status?: number}} record */
function ending({ outcome, status, error_type, error }) {
  if (outcome !== "error") return Object.hasOwn(MEANINGS, outcome) && h("p.notice", {}, MEANINGS[outcome]);
  const title = [status != null && `HTTP ${status}`, error_type].filter(Boolean).join(" · ") || "Error";
  return h("div.failure", {}, h("b", {}, title), error && clipped("div.text", error));
}

/** @param {{record: Outline, totals: Totals}} node */
function usageStats({ record, totals }) {
  const usage = record.usage ?? {};
  const { input_tokens: input, cache_read_tokens: read, cache_write_tokens: written } = usage;
  const cache = [read && input && `${percent(read / input)} cached`, written && `${count(written)} to cache`];
  let why = "";
  if (!isSpend(record)) why = `${record.source}, not spend`;
  else if (record.unpriced_fees.length) why = `plus ${record.unpriced_fees.join(", ")}, price unknown`;
  else if (totals.estimated_cost_usd) why = "estimated from sizes";
  else if (totals.unpriced) why = "no price known";
  else if (!record.usage) why = wasAccepted(record) ? "not reported" : "request refused";
  return [
    stat("Input tokens", count(input), cache.filter(Boolean).join(", ")),
    stat(
      "Output tokens",
      count(usage.output_tokens),
      usage.reasoning_tokens ? `${count(usage.reasoning_tokens)} reasoning` : "",
    ),
    stat("Cost", totals.estimated_cost_usd ? costText(totals) : dollars(record.cost_usd), why),
  ];
}

/** @param {FallbackEvent} event */
function describeEvent(event) {
  const cooling = event.cooldown_remaining_s && `cooling for ${duration(event.cooldown_remaining_s)}`;
  const parts = {
    request: [event.leg, `mode ${event.mode}`],
    retry: [event.leg, `back-off ${duration(event.delay_s)}`],
    degrade: [describeMove(event), event.reason, cooling],
    recover: [describeMove(event)],
  }[event.name] ?? [event.leg, event.error_type, event.abandon_reason];
  return [event.name, parts.filter(Boolean).join(" · ")];
}

function callSection(record, { attempts, events }) {
  const item = (attempt) =>
    h(
      "a",
      {
        href: linkTo("attempt", attempt.id),
        "aria-current": attempt === record && "true",
        title: modelName(attempt),
      },
      icon(attempt.outcome),
      `${attempt.retry_count + 1}. ${attempt.status >= 300 ? attempt.status : attempt.outcome}`,
    );
  return h(
    "div",
    {},
    attempts.length > 1 &&
      h("nav.siblings", { "aria-label": "Attempts of this call" }, "This call", attempts.map(item)),
    events.length > 0 && fold(`Fallback events (${events.length})`, () => facts(events.map(describeEvent))),
  );
}

/** @param {Attempt} attempt */
function requestSection(attempt) {
  const { tools, offered } = attempt;
  const identity = [
    ["started", moment(attempt.started_at)],
    ...fieldsOf(attempt, ["id", "call_id", "retry_count"]),
  ];
  const size = ["request size", attempt.request_bytes == null ? undefined : bytes(attempt.request_bytes)];
  const drawTools = () =>
    tools.map((tool, i) => fold(offered[i].join(", ") || "(not a tool)", () => code(tool)));
  return section(
    "Request",
    tools.length > 0 && fold(`Tools offered (${offered.flat().length})`, drawTools),
    objectFold("Parameters", attempt.params),
    objectFold("Attributes", attempt.attributes),
    objectFold("Rate-limit headers", attempt.rate_limit),
    facts([...identity, ...fieldsOf(attempt, REQUEST), size, ...fieldsOf(attempt, [...RESULT, ...PLACE])]),
    attempt.usage && facts(Object.entries(attempt.usage).map(([name, tokens]) => [name, tokens ?? UNKNOWN])),
  );
}

/** @param {TreeNode} node */
function summaryOf(node, now) {
  const { record, totals } = node;
  if (node.kind === "attempt") {
    const first = firstChunk(record) != null && `first chunk ${duration(firstChunk(record))}`;
    return [
      h("dl.stats", {}, usageStats(node), stat("Time", durationText(node, now), first)),
      ending(record),
      node.call && callSection(record, node.call),
    ];
  }
  const stats = [
    stat("Attempts", count(totals.attempts), totals.failed ? `${count(totals.failed)} failed` : ""),
    stat("Tokens", tokensText(totals)),
    stat("Cost", costText(totals), unknownParts(totals)),
    stat("Time", durationText(node, now)),
  ];
  return [
    h("dl.stats", {}, stats),
    ending(record),
    record.arguments != null && section("Arguments", code(record.arguments)),
    record.result != null && section("Result", code(record.result)),
    record.attributes !== "{}" && section("Attributes", facts(Object.entries(parseExact(record.attributes)))),
    section(
      "Step",
      facts([["started", moment(record.started_at)], ...fieldsOf(record, ["id", "kind", ...PLACE])]),
    ),
  ];
}

/** @param {TreeNode} node */
function headingOf(node) {
  const { record } = node;
  const path = [];
  for (let above = node.parent; above; above = above.parent) if (above.kind === "step") path.unshift(above);
  const isStep = node.kind === "step";
  return [
    h(
      "nav.path",
      { "aria-label": "Enclosing steps" },
      path.slice(-5).map((step) => h("a", { href: linkTo("step", step.id) }, step.name)),
    ),
    h(
      "div.title",
      {},
      h("h2", {}, isStep ? node.name : modelName(record)),
      (isStep || record.outcome === "ok") && badge(record.outcome, record.outcome),
      !isStep && attemptBadges(node),
    ),
  ];
}

export function createDetails(runId, onClose) {
  let shownKey = "";
  /** @type {Outline | null} */
  let loadedRecord = null;
  /** @type {string | null} */
  let drawnSent = null;
  const heading = h("div.heading");
  const summary = h("div");
  const [sent, reply, request] = [h("section"), h("div"), h("div")];
  const body = h("div.details-body", { tabindex: 0 }, summary, sent, reply, request);
  const close = h(
    "button.tool",
    { onclick: onClose, "aria-label": "Close details", title: "Close (Esc)" },
    icon("error"),
  );
  const element = h(
    "aside.details",
    { "aria-label": "Details", hidden: true },
    h("header", {}, heading, close),
    body,
  );

  /** @param {Outline} record */
  async function load(record) {
    loadedRecord = record;
    // A held arrow key passes many rows; only the one where it stops is worth fetching.
    await new Promise((resume) => setTimeout(resume, 40));
    if (loadedRecord !== record) return;
    try {
      const attempt = { ...record, ...(await source.attempt({ run: runId, id: record.id })) };
      if (loadedRecord === record) show(attempt);
    } catch (error) {
      if (loadedRecord !== record) return;
      drawnSent = null;
      fill(sent, h("p.notice", {}, /** @type {Error} */ (error).message));
    }
  }

  /** @param {Attempt} attempt */
  function show(attempt) {
    // When a running attempt ends, what was sent stays as the reader left it.
    const signature = `${attempt.messages?.length} ${attempt.incomplete}`;
    if (drawnSent !== signature) fill(sent, h("h3", {}, "Conversation"), drawSent(attempt));
    drawnSent = signature;
    fill(reply, drawReply(attempt));
    refill(request, requestSection(attempt));
  }

  /** Shows the node with this key. `node` is missing if the run does not hold it. */
  function update(key, node, now) {
    element.hidden = !key;
    if (key !== shownKey) {
      shownKey = key;
      loadedRecord = drawnSent = null;
      // Focus on a link that is about to go would fall back to the top of the page.
      if (element.contains(document.activeElement)) body.focus();
      for (const part of [summary, reply, request]) fill(part);
      fill(sent, node?.kind === "attempt" && h("h3.since", {}, "Loading…"));
      body.scrollTop = 0;
    }
    if (!key) return;
    refill(heading, node && headingOf(node));
    refill(
      summary,
      node
        ? summaryOf(node, now)
        : emptyState("Not in this timeline", h("p", {}, `No ${key.replace(":", " has the id ")}.`)),
    );
    if (node?.kind === "attempt" && node.record !== loadedRecord) load(node.record);
  }

  const coversPage = () => !element.hidden && getComputedStyle(element).position === "fixed";
  return { element, update, coversPage, focus: () => body.focus() };
}
