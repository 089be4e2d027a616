// Shows JSON text without parsing it into values, which would round numbers and reorder numeric keys.

/** A pattern for a string in JSON text. */
export const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;
const JSON_TOKEN = new RegExp(`${JSON_STRING.source}|\\{\\s*\\}|\\[\\s*\\]|[[\\]{},:]|\\s+`, "g");
const MAX_INDENT = 40;
const LONGEST_ONE_LINER = 80;

/**
 * Indents text that holds a JSON object or list, and leaves other text as it is. With `lines`, a string
 * of several lines is written out between triple quotes, without its escapes.
 * @param {string} text
 */
export function pretty(text, { lines = false } = {}) {
  if (!/^\s*[[{]/.test(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  let hasLines = false;
  const newLine = (change) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  };
  const string = (token) => {
    if (!token.includes("\\")) return token;
    const value = JSON.parse(token);
    if (!lines || !value.includes("\n")) return token.includes("\\u") ? JSON.stringify(value) : token;
    hasLines = true;
    return `"""\n${value}"""`;
  };
  const indented = text.replace(JSON_TOKEN, (token) => {
    if (token[0] === '"') return string(token);
    if (token === "{" || token === "[") return token + newLine(1);
    if (token === "}" || token === "]") return newLine(-1) + token;
    if (token === ",") return token + newLine(0);
    return token === ":" ? ": " : token.replace(/\s/g, "");
  });
  return indented.length < LONGEST_ONE_LINER && !hasLines ? indented.replace(/\n */g, " ") : indented;
}

/**
 * The fields of a JSON object, in their order. A string value is decoded, and any other stays JSON text.
 * @param {string} text
 * @returns {[name: string, value: string][]}
 */
export function entriesOf(text) {
  const pieces = [];
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of text.matchAll(JSON_TOKEN)) {
    if (depth === 1 && [":", ",", "}"].includes(token)) pieces.push(text.slice(start, index).trim());
    if (token === "{" || token === "[") depth++;
    if (depth === 1 && ["{", ":", ","].includes(token)) start = index + 1;
    if (token === "}" || token === "]") depth--;
  }
  const texts = pieces.map((piece) => (piece[0] === '"' ? JSON.parse(piece) : piece));
  return Array.from({ length: texts.length / 2 }, (_, i) => [texts[2 * i], texts[2 * i + 1]]);
}
