// Copies a whole prompt as plain text, whatever is folded or cut short on the page.

import { fill, h } from "everycall/dom.js";

const CONFIRMATION_MS = 2000;
const bracketed = (...words) => `[${words.filter(Boolean).join(" ")}]`;

/**
 * @param {Part} part
 * @returns {string}
 */
function partText(part) {
  switch (part.type) {
    case "text":
      return part.text;
    case "reasoning":
    case "refusal":
      return `${bracketed(part.type)}\n${part.text}`;
    case "media":
      return bracketed(part.kind, part.name);
    case "tool_use":
      return `${bracketed("tool call", part.name, part.id)}\n${part.arguments ?? ""}`;
    case "tool_result":
      return [bracketed("tool result", part.name, part.id), ...part.parts.map(partText)].join("\n");
    case "unknown":
      return part.json;
  }
}

/** @param {Attempt} attempt */
function promptText({ system, history = [], tools }) {
  const messages = system ? [system, ...history] : history;
  const sections = messages.map(({ role, parts }) => [`## ${role}`, ...parts.map(partText)]);
  if (tools.length) sections.push(["## tools offered", ...tools]);
  return `${sections.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

/** @param {Attempt} attempt */
export function copyButton(attempt) {
  const label = "Copy prompt";
  async function onclick() {
    try {
      await navigator.clipboard.writeText(promptText(attempt));
      fill(button, "Copied");
    } catch {
      fill(button, "The browser refused to copy");
    }
    setTimeout(() => fill(button, label), CONFIRMATION_MS);
  }
  const button = h("button.chip", { onclick, "aria-live": "polite" }, label);
  return button;
}
