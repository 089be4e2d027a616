// The pane beside the timeline, for one attempt or step.

import { stat } from "everycall/cards.js";
import { clipped, code, drawReply, drawSent, toolText } from "everycall/conversation.js";
import { copyButton } from "everycall/copying.js";
import { emptyState, fill, fold, h, refill } from "everycall/dom.js";
import { NOTHING, UNKNOWN, bytes, count, duration, moment, percent } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { entriesOf, pretty } from "everycall/json.js";
import { describeMove, labelOf, modelName } from "everycall/labels.js";
import { linkTo } from "everycall/route.js";
import { durationText } from "everycall/rows.js";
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

function facts(pairs) {
  const known = pairs.filter(([, value]) => value !== undefined);
  return h(
    "dl.facts",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, clipped("div", pretty(String(value))))]),
  );
}

const fieldsOf = (record, names) => names.map((name) => [name, record[name]]);
const section = (title, ...content) => h("section", {}, h("h3", {}, title), content);

function objectFold(title, text) {
  const pairs = entriesOf(text);
  return pairs.length > 0 && fold(`${title} (${pairs.length})`, () => facts(pairs));
}

/** @param {Pick<Outline, "outcome" | "status" | "error_type" | "error">} record */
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
  const tokens = (n) => (n == null && !wasAccepted(record) ? NOTHING : count(n));
  return [
    stat("Input tokens", tokens(input), cache.filter(Boolean).join(", ")),
    stat(
      "Output tokens",
      tokens(usage.output_tokens),
      usage.reasoning_tokens ? `${count(usage.reasoning_tokens)} reasoning` : "",
    ),
    stat("Cost", costText(totals), why),
  ];
}

/** @param {FallbackEvent} event */
function describeEvent(event) {
  const cooling = event.cooldown_remaining_s && `cooling for ${duration(event.cooldown_remaining_s)}`;
  const parts = {
    request: [event.leg, `mode ${event.mode}`],
    retry: [event.leg, `back-off ${duration(event.delay_s)}`],
    degrade: [describeMove(event), event.reason, cooling, event.error],
    recover: [describeMove(event)],
  }[event.name] ?? [event.leg, event.error_type, event.error, event.abandon_reason];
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

/** @param {FallbackEvent} event */
function eventSummary(event) {
  const times = [
    ["at", moment(event.at)],
    ["cooling for", event.cooldown_remaining_s ? duration(event.cooldown_remaining_s) : undefined],
    ["down for", event.down_s == null ? undefined : duration(event.down_s)],
  ];
  return [
    event.error &&
      h("div.failure", {}, h("b", {}, `${event.degrade_from} failed`), clipped("div.text", event.error)),
    section(
      "Fallback event",
      facts([
        ...fieldsOf(event, ["name", "reason", "fallback", "leg", "model"]),
        ...times,
        ["call_id", event.call_id],
      ]),
    ),
  ];
}

/** @param {FallbackEvent} event */
function turnedDownNotice({ name, error_type, error }) {
  if (name === "reject")
    return h("p.notice", {}, "The reply arrived, but the Fallback's accept check turned it down.");
  return ending({ outcome: "error", error_type, error });
}

/** @param {TreeNode} node */
function summaryOf(node, now) {
  const { record, totals } = node;
  if (node.kind === "event") return eventSummary(record);
  if (node.kind === "attempt") {
    const first = firstChunk(record) != null && `first chunk ${duration(firstChunk(record))}`;
    return [
      h("dl.stats", {}, usageStats(node), stat("Time", durationText(node, now), first)),
      node.turnedDown ? turnedDownNotice(node.turnedDown) : ending(record),
      node.call && callSection(record, node.call),
    ];
  }
  const stats = [
    stat("Attempts", count(totals.attempts), totals.failed ? `${count(totals.failed)} failed` : ""),
    stat("Tokens", tokensText(totals)),
    stat("Cost", costText(totals), unknownParts(totals)),
    stat("Time", durationText(node, now)),
  ];
  return [h("dl.stats", {}, stats), ending(record)];
}

/** @param {Step} step */
function stepSections(step) {
  return [
    step.arguments != null && section("Arguments", toolText(step.arguments)),
    step.result != null && section("Result", toolText(step.result)),
    step.attributes !== "{}" && section("Attributes", facts(entriesOf(step.attributes))),
    section(
      "Step",
      facts([["started", moment(step.started_at)], ...fieldsOf(step, ["id", "kind", ...PLACE])]),
    ),
  ];
}

/** @param {TreeNode} node */
function headingOf(node) {
  const { record } = node;
  const path = [];
  for (let above = node.parent; above; above = above.parent) if (above.kind === "step") path.unshift(above);
  const { name, badges } = labelOf(node);
  return [
    h(
      "nav.path",
      { "aria-label": "Enclosing steps" },
      path.slice(-5).map((step) => h("a", { href: linkTo("step", step.id) }, step.name)),
    ),
    h(
      "div.title",
      {},
      h("h2", {}, name),
      record.outcome === "ok" && !node.turnedDown && badge("ok", "ok"),
      badges.map(([tone, text]) => badge(tone, text)),
    ),
  ];
}

/** `runId()` gives the run's whole id, of which the address may hold only the start. */
export function createDetails(runId, onClose) {
  let shownKey = "";
  /** @type {TreeNode | undefined} */
  let shownNode;
  /** @type {Outline | Step | null} */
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
      const attempt = { ...record, ...(await source.attempt({ run: runId(), id: record.id })) };
      if (loadedRecord === record) show(attempt);
    } catch (error) {
      if (loadedRecord !== record) return;
      // The next update tries again.
      loadedRecord = drawnSent = null;
      fill(sent, h("p.notice", {}, /** @type {Error} */ (error).message));
    }
  }

  /** @param {Attempt} attempt */
  function show(attempt) {
    // When a running attempt ends, what was sent stays as the reader left it.
    const signature = `${attempt.messages?.length} ${attempt.incomplete}`;
    if (drawnSent !== signature)
      fill(
        sent,
        h("header.ruled", {}, h("h3", {}, "Conversation"), attempt.history && copyButton(attempt)),
        drawSent(attempt),
      );
    drawnSent = signature;
    fill(reply, drawReply(attempt));
    refill(request, requestSection(attempt));
  }

  /** Shows the node with this key. `node` is missing if the run does not hold it. */
  function update(key, node, now) {
    element.hidden = !key;
    if (key !== shownKey) {
      shownKey = key;
      shownNode = undefined;
      loadedRecord = drawnSent = null;
      // Focus on a link that is about to go would fall back to the top of the page.
      if (element.contains(document.activeElement)) body.focus();
      for (const part of [summary, reply, request]) fill(part);
      fill(sent, node?.kind === "attempt" && h("h3.since", {}, "Loading…"));
      body.scrollTop = 0;
    }
    if (!key) return;
    // Drawing again would cut short a long text that the reader has opened.
    if (!node || node !== shownNode || node.record.outcome === "running") {
      const missing = emptyState(
        "Not in this timeline",
        h("p", {}, `No single ${key.replace(":", " has an id that starts with ")}.`),
      );
      refill(heading, node && headingOf(node));
      refill(summary, node ? summaryOf(node, now) : missing);
    }
    shownNode = node;
    if (node?.kind === "step" && node.record !== loadedRecord) {
      loadedRecord = node.record;
      refill(request, stepSections(node.record));
    }
    if (node?.kind === "attempt" && node.record !== loadedRecord) load(node.record);
  }

  const coversPage = () => !element.hidden && getComputedStyle(element).position === "fixed";
  return { element, update, coversPage, focus: () => body.focus() };
}
