// Shows two excerpts from around the first difference between two prompts.

import { h } from "everycall/dom.js";

const WORD_OR_SIGN = /[\p{L}\p{N}]+|./gsu;
/** The end of an excerpt that was cut, with the word that the cut may have split. */
const CUT_END = /[\p{L}\p{N}]*\.\.\.$/u;
const LEAST_SHARED_CHARS = 6;

/**
 * Where the longest ending of `a` that `b` also holds starts in each, in characters.
 * @param {string[]} a
 * @param {string[]} b
 */
function rejoining(a, b) {
  const [text, other] = [a.join(""), b.join("")];
  let start = 0;
  for (const word of a) {
    const ending = text.slice(start);
    if (other.endsWith(ending)) return [start, other.length - ending.length];
    if (ending.length >= LEAST_SHARED_CHARS && other.includes(ending)) return [start, other.indexOf(ending)];
    start += word.length;
  }
  return [text.length, other.length];
}

/** Two texts side by side, each under its title, marked from where they part to where they meet again. */
export function difference(titles, before, after) {
  /** @type {string[][]} */
  const [a, b] = [before, after].map((text) => text.replace(CUT_END, "").match(WORD_OR_SIGN) ?? []);
  let shared = 0;
  while (shared < a.length && a[shared] === b[shared]) shared++;
  const start = a.slice(0, shared).join("").length;
  // Excerpts are cut at one length, so either may reach further into what follows the change.
  const [one, other] = [
    rejoining(a.slice(shared), b.slice(shared)),
    rejoining(b.slice(shared), a.slice(shared)).reverse(),
  ];
  const lengths = one[0] + one[1] <= other[0] + other[1] ? one : other;
  const side = (text, i) => {
    const end = start + lengths[i];
    const marked = [
      text.slice(0, start),
      end > start && h(i ? "ins" : "del", {}, text.slice(start, end)),
      text.slice(end),
    ];
    return h(
      "figure",
      {},
      h("figcaption", {}, titles[i]),
      h("pre", {}, text ? marked : h("em", {}, "nothing")),
    );
  };
  return h("div.difference", {}, [before, after].map(side));
}
