// An attempt's conversation: what was sent, what is new in it, and what came back.

import { fill, fold, h, inBatches } from "everycall/dom.js";
import { bytes, count, plural } from "everycall/format.js";
import { badge, icon } from "everycall/icons.js";
import { pretty } from "everycall/json.js";
import { link, linkTo } from "everycall/route.js";

const CLIP_CHARS = 1500;
const LONGEST_OPEN_HISTORY = 3;

const SYSTEM_ROLES = ["system", "developer"];

const WHY_INCOMPLETE = {
  too_large: "A body was over the size limit, so it was recorded without content. The caller got all of it.",
  unparsed:
    "A body could not be read as this API's format, so parts are missing here. The caller got all of it.",
};

/** Text, cut short behind a button if it is long. */
export function clipped(selector, text) {
  if (text.length <= CLIP_CHARS * 1.2) return h(selector, {}, text);
  const body = h(selector, { tabindex: -1 }, `${text.slice(0, CLIP_CHARS)}…`);
  const onclick = () => {
    fill(body, text).focus({ preventScroll: true });
    button.remove();
  };
  const button = h("button.more", { onclick }, `Show all ${count(text.length)} characters`);
  return [body, button];
}

/** @param {string} text */
export const code = (text) => clipped("pre", pretty(text));

/** A tool's arguments or result, in which a string of several lines is shown as lines. */
export const toolText = (text) => clipped("pre", pretty(text, { lines: true }));

function box(kind, title, detail, ...body) {
  return h("div.block", { "data-block": kind }, h("div.block-title", {}, title, h("code", {}, detail)), body);
}

/** @param {Part} part */
function drawPart(part) {
  switch (part.type) {
    case "text":
      return part.text && clipped("div.text", part.text);
    case "reasoning":
      return box("reasoning", "Reasoning", null, clipped("div.text", part.text || "Hidden by the provider."));
    case "refusal":
      return box("failed", "Refusal", null, clipped("div.text", part.text));
    case "media": {
      const inline = part.sha256 ? [bytes(part.size), `sha256 ${part.sha256.slice(0, 12)}`] : [];
      return h("div.media", {}, icon("media"), [part.kind, part.name, ...inline].filter(Boolean).join(" · "));
    }
    case "tool_use": {
      const title = [part.by_provider ? "Run by the provider" : "Tool call", h("b", {}, part.name)];
      return box("call", title, part.id, part.arguments && toolText(part.arguments));
    }
    case "tool_result": {
      const title = [part.failed ? "Tool error" : "Tool result", h("b", {}, part.name)];
      const body = part.parts.map((each) => (each.type === "text" ? toolText(each.text) : drawPart(each)));
      return box(part.failed ? "failed" : "result", title, part.id, body);
    }
    case "unknown":
      return part.kind ? box("json", part.kind, null, code(part.json)) : code(part.json);
  }
}

/** @param {Message & {raw?: string, isNew?: boolean}} message `raw` is its JSON as it was sent. */
function drawMessage({ role, parts, raw, isNew }) {
  const drawParts = () => parts.map(drawPart);
  const body = h("div.message-body", {}, drawParts());
  const onclick = ({ currentTarget: button }) => {
    const asJson = button.ariaPressed !== "true";
    button.ariaPressed = String(asJson);
    fill(body, asJson && raw ? code(raw) : drawParts());
  };
  return h(
    "article.message",
    { "data-role": role, "data-new": isNew },
    h(
      "header",
      {},
      h("span.role", {}, role),
      isNew && badge("new", "new"),
      parts.some((part) => part.cache) && badge("plain", "cache marker"),
      raw && h("button.raw", { onclick, "aria-pressed": "false", title: "Show as it was sent" }, "JSON"),
    ),
    body,
  );
}

/** Whether a message is "new", an unchanged "system" prompt, or otherwise "old". */
function ageOf({ isNew, role }) {
  if (isNew) return "new";
  return SYSTEM_ROLES.includes(role) ? "system" : "old";
}

/** Splits messages into stretches of one age. It folds an unchanged system prompt, and a long old stretch. */
function drawHistory(messages, hasPrevious) {
  const stretches = [];
  for (const message of messages) {
    const last = stretches.at(-1);
    if (last && (!hasPrevious || ageOf(last[0]) === ageOf(message))) last.push(message);
    else stretches.push([message]);
  }
  return stretches.map((stretch) => {
    const draw = () => inBatches(stretch, drawMessage);
    const age = hasPrevious ? ageOf(stretch[0]) : "new";
    if (age === "system") return fold("System prompt, unchanged", draw);
    if (age === "new" || stretch.length <= LONGEST_OPEN_HISTORY) return draw();
    return fold(`${plural(stretch.length, "message")} sent before`, draw);
  });
}

/** @param {Attempt} attempt */
function sinceLine({ previous, messages = [], settings, continued }) {
  const sent = plural(messages.length, "message");
  if (continued) {
    const href = link({ run: continued.run_id, attempt: continued.id });
    return h(
      "p.since",
      {},
      `${sent}, after those of the `,
      h("a", { href }, "earlier call"),
      ", which the provider holds.",
    );
  }
  if (settings.continues)
    return h(
      "p.since",
      {},
      `${sent}. The provider holds the earlier ones, as `,
      h("code", {}, settings.continues),
      ".",
    );
  if (!previous) return h("p.since", {}, `${sent}. No earlier call was found that shares any.`);
  return h(
    "p.since",
    {},
    `${count(previous.new.length)} of ${sent} new since the `,
    h("a", { href: linkTo("attempt", previous.id) }, "previous call"),
    previous.dropped ? `, and ${count(previous.dropped)} no longer sent.` : ".",
  );
}

/** @param {Attempt} attempt */
function whyNoMessages({ incomplete, source, api, message_count }) {
  if (incomplete) return null;
  if (source === "manual") return "This attempt was reported by the program itself, without messages.";
  if (api === "other" && message_count == null) return "Messages are not recorded for this endpoint.";
  const sent = message_count == null ? "" : ` The request held ${plural(message_count, "message")}.`;
  return `Content was not recorded: this run used content=False or --no-content.${sent}`;
}

/** @param {Attempt} attempt */
export function drawReply({ replies, outcome, messages }) {
  const role = outcome === "ok" ? "reply" : "partial reply";
  if (replies.length) return replies.map(({ parts }) => drawMessage({ role, parts }));
  if (outcome === "running") return h("p.since", {}, "Waiting for the reply…");
  return (
    messages &&
    h("p.since", {}, outcome === "ok" ? "The reply held no text or tool call." : "No reply was received.")
  );
}

/**
 * Gives each result the name of its call. Some providers use an id again, in a later turn or even in the
 * same one, so the calls with one id are answered in order, and a later turn's replace them.
 * @param {Message[]} messages
 */
function nameResults(messages) {
  const waiting = new Map();
  let turn = 0;
  for (const { role, parts } of messages) {
    if (role !== "assistant") turn++;
    for (const part of parts) {
      if (part.type === "tool_use") {
        if (waiting.get(part.id)?.turn !== turn) waiting.set(part.id, { turn, names: [] });
        waiting.get(part.id).names.push(part.name);
      } else if (part.type === "tool_result") {
        const names = waiting.get(part.id)?.names ?? [];
        const name = names.length > 1 ? names.shift() : names[0];
        part.name ??= name;
      }
    }
  }
}

/** @param {Attempt} attempt */
export function drawSent(attempt) {
  const { previous, system, incomplete, history = [] } = attempt;
  nameResults(history);
  const fresh = new Set(previous?.new);
  const messages = history.map((message, i) => ({
    ...message,
    raw: attempt.messages?.[i],
    isNew: fresh.has(i),
  }));
  const notice = (text) => text && h("p.notice", {}, text);
  return [
    notice(incomplete && (WHY_INCOMPLETE[incomplete] ?? `This record is incomplete: ${incomplete}.`)),
    attempt.messages ? sinceLine(attempt) : notice(whyNoMessages(attempt)),
    system && drawHistory([{ ...system, isNew: previous?.system_changed }], Boolean(previous)),
    drawHistory(messages, Boolean(previous)),
  ];
}
