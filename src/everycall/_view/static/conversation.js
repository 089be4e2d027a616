// An attempt's conversation: what was sent, what is new in it, and what came back.

import { fill, fold, h } from "./dom.js";
import { count, parseExact, plural, pretty } from "./format.js";
import { badge, icon } from "./icons.js";
import { readMessage } from "./messages.js";
import { linkTo } from "./route.js";

const CLIP_CHARS = 1500;
const BATCH = 50;
const LONGEST_OPEN_HISTORY = 3;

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

export const code = (value) => clipped("pre", pretty(value));

function box(kind, title, detail, ...body) {
  return h("div.block", { "data-block": kind }, h("div.block-title", {}, title, h("code", {}, detail)), body);
}

function drawBlock(block, calledNames) {
  switch (block.type) {
    case "text":
      return clipped("div.text", block.text);
    case "reasoning":
      return box(
        "reasoning",
        "Reasoning",
        null,
        clipped("div.text", block.text || "Hidden by the provider."),
      );
    case "refusal":
      return box("failed", "Refusal", null, clipped("div.text", block.text));
    case "media":
      return h("div.media", {}, icon("media"), block.text);
    case "call":
      return box(
        "call",
        ["Tool call", h("b", {}, block.name)],
        block.id,
        block.input != null && code(block.input),
      );
    case "result": {
      const title = [
        block.failed ? "Tool error" : "Tool result",
        h("b", {}, block.name ?? calledNames.get(block.id)),
      ];
      const parts = block.blocks.map((part) =>
        part.type === "text" ? code(part.text) : drawBlock(part, calledNames),
      );
      return box(block.failed ? "failed" : "result", title, block.id, parts);
    }
    default:
      return block.name ? box("json", block.name, null, code(block.value)) : code(block.value);
  }
}

function drawMessage({ role, blocks, raw, isNew }, calledNames) {
  const drawBlocks = () => blocks.map((block) => drawBlock(block, calledNames));
  const body = h("div.message-body", {}, drawBlocks());
  const onclick = ({ currentTarget: button }) => {
    const asJson = button.ariaPressed !== "true";
    button.ariaPressed = asJson;
    fill(body, asJson ? code(raw) : drawBlocks());
  };
  return h(
    "article.message",
    { "data-role": role, "data-new": isNew },
    h(
      "header",
      {},
      h("span.role", {}, role),
      isNew && badge("new", "new"),
      raw && h("button.raw", { onclick, "aria-pressed": "false", title: "Show as it was sent" }, "JSON"),
    ),
    body,
  );
}

function inBatches(messages, calledNames) {
  const rest = messages.slice(BATCH);
  const onclick = ({ currentTarget: button }) => {
    const more = h("div", { tabindex: -1 }, inBatches(rest, calledNames));
    button.replaceWith(more);
    more.focus({ preventScroll: true });
  };
  return [
    messages.slice(0, BATCH).map((message) => drawMessage(message, calledNames)),
    rest.length > 0 && h("button.more", { onclick }, `Show more (${count(rest.length)} left)`),
  ];
}

/** Splits messages into stretches that are all new or all old, and folds the long old ones. */
function drawHistory(messages, calledNames, hasPrevious) {
  const stretches = [];
  for (const message of messages) {
    if (stretches.at(-1)?.[0].isNew === message.isNew) stretches.at(-1).push(message);
    else stretches.push([message]);
  }
  return stretches.map((stretch) => {
    const draw = () => inBatches(stretch, calledNames);
    if (!hasPrevious || stretch[0].isNew || stretch.length <= LONGEST_OPEN_HISTORY) return draw();
    return fold(`${plural(stretch.length, "message")} sent before`, draw);
  });
}

function sinceLine({ previous, messages, params }) {
  if (!previous) {
    const kept = /"(previous_response_id|conversation)":\s*["{]/.test(params);
    const why = kept ? "The provider holds the earlier ones." : "No earlier call was found that shares any.";
    return h("p.since", {}, `${plural(messages.length, "message")}. ${why}`);
  }
  return h(
    "p.since",
    {},
    `${count(previous.new.length)} of ${plural(messages.length, "message")} new since the `,
    h("a", { href: linkTo("attempt", previous.id) }, "previous call"),
    previous.dropped ? `, and ${count(previous.dropped)} no longer sent.` : ".",
  );
}

function whyNoMessages({ incomplete, source, api, message_count }) {
  if (incomplete) return null;
  if (source === "manual") return "This attempt was reported by the program itself, without messages.";
  if (api === "other" && message_count == null) return "Messages are not recorded for this endpoint.";
  const sent = message_count == null ? "" : ` The request held ${plural(message_count, "message")}.`;
  return `Content was not recorded: this run used content=False or --no-content.${sent}`;
}

export function drawReply({ text, tool_calls, outcome, messages }) {
  const blocks = [
    ...(text ? [{ type: "text", text }] : []),
    ...tool_calls.map(({ id, name, arguments: input }) => ({ type: "call", id, name, input })),
  ];
  if (blocks.length) return drawMessage({ role: outcome === "ok" ? "reply" : "partial reply", blocks });
  if (outcome === "running") return h("p.since", {}, "Waiting for the reply…");
  return (
    messages &&
    h("p.since", {}, outcome === "ok" ? "The reply held no text or tool call." : "No reply was received.")
  );
}

export function drawSent(attempt) {
  const { previous, system_prompt: system, incomplete } = attempt;
  const fresh = new Set(previous?.new);
  const messages = (attempt.messages ?? []).map((raw, i) => ({
    ...readMessage(parseExact(raw)),
    raw,
    isNew: fresh.has(i),
  }));
  const calls = messages.flatMap(({ blocks }) => blocks.filter((block) => block.type === "call" && block.id));
  const calledNames = new Map(calls.map((block) => [block.id, block.name]));
  // Some APIs carry the system prompt among the messages, where it is shown already.
  const instructions = messages.filter(({ role }) => role === "system" || role === "developer");
  const repeated =
    system && instructions.some(({ blocks }) => blocks[0].text && system.startsWith(blocks[0].text));
  const prompt = {
    role: "system",
    blocks: [{ type: "text", text: system }],
    isNew: previous?.system_changed,
  };
  const notice = (text) => text && h("p.notice", {}, text);
  return [
    notice(incomplete && (WHY_INCOMPLETE[incomplete] ?? `This record is incomplete: ${incomplete}.`)),
    attempt.messages ? sinceLine(attempt) : notice(whyNoMessages(attempt)),
    system && !repeated && drawMessage(prompt, calledNames),
    drawHistory(messages, calledNames, Boolean(previous)),
  ];
}
