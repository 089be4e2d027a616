// Reads a message of any provider into one shape: {role, blocks}. No DOM here.
//
// A block is {type: "text" | "reasoning" | "refusal", text}, {type: "call", name, id, input},
// {type: "result", name, id, failed, blocks}, {type: "media", text} or {type: "json", name, value}.
// Shapes decide, not the API's name, since gateways mix them. Whatever is not known stays JSON.

import { bytes, plural } from "./format.js";

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);
const isText = (value) => typeof value === "string";
const textOr = (value) => (isText(value) ? value : null);
const list = (value) => (value == null ? [] : Array.isArray(value) ? value : [value]);
const json = (value) => ({ type: "json", name: textOr(value?.type), value });
const call = (name, id, input) => ({ type: "call", name: textOr(name), id: textOr(id), input });

const MEDIA = `image image_url input_image input_audio audio video video_url document file input_file
  inlineData inline_data fileData file_data image_generation_call computer_screenshot`.split(/\s+/);
const MEDIA_NAMES = [
  "filename",
  "title",
  "name",
  "url",
  "image_url",
  "file_url",
  "file_id",
  "fileUri",
  "file_uri",
  "uri",
];

function result(name, id, blocks, failed = false) {
  return { type: "result", name: textOr(name), id: textOr(id), failed, blocks };
}

function reasoning(...parts) {
  const texts = parts.flatMap(list).map((part) => part?.text ?? part);
  return { type: "reasoning", text: texts.filter(isText).join("\n\n") };
}

function objectsIn(value, depth = 4) {
  if (!isObject(value) || depth === 0) return [];
  return [value, ...Object.values(value).flatMap((each) => objectsIn(each, depth - 1))];
}

function media(block) {
  const kind = MEDIA.find((each) => block.type === each || (block.type == null && isObject(block[each])));
  if (!kind && !isText(block.sha256)) return null;
  const objects = objectsIn(block);
  const inline = objects.find((each) => isText(each.sha256) && "size" in each);
  const name = objects.flatMap((each) => MEDIA_NAMES.map((field) => each[field])).find(isText);
  if (!inline && (!name || block.source?.type === "text")) return null;
  const facts = inline ? [bytes(inline.size), `sha256 ${inline.sha256.slice(0, 12)}`] : [];
  return { type: "media", text: [inline?.media_type ?? kind, name, ...facts].filter(isText).join(" · ") };
}

/** Blocks that name their `type`: OpenAI's chat parts and Responses items, and Anthropic's blocks. */
function typedBlock(block) {
  const { type, name } = block;
  if (type.endsWith("text") && isText(block.text)) return { type: "text", text: block.text };
  if (type === "refusal" && isText(block.refusal)) return { type, text: block.refusal };
  if (type === "thinking" || type === "redacted_thinking") return reasoning(block.thinking);
  if (type === "reasoning") return reasoning(block.summary, block.content, block.text);
  if (type.endsWith("tool_use")) return call(name, block.id, block.input);
  if (type.endsWith("tool_result"))
    return result(null, block.tool_use_id, blocksOf(block.content), block.is_error === true);
  if (type.endsWith("_call_output")) return result(null, block.call_id, blocksOf(block.output));
  if (type === "function_call" || type === "custom_tool_call") {
    return call(name, block.call_id, block.arguments ?? block.input);
  }
  return null;
}

/** Blocks that are known by their one field: Gemini's parts and Bedrock's blocks. */
function keyedBlock(block) {
  if (isText(block.text)) return { type: block.thought ? "reasoning" : "text", text: block.text };
  const asked = block.functionCall ?? block.function_call ?? block.toolUse;
  if (asked) return call(asked.name, asked.id ?? asked.toolUseId, asked.args ?? asked.input);
  const answer = block.functionResponse ?? block.function_response;
  if (answer) return result(answer.name, answer.id, [json(answer.response), ...blocksOf(answer.parts)]);
  if (block.toolResult) {
    const { toolUseId, content, status } = block.toolResult;
    return result(null, toolUseId, blocksOf(content), status === "error");
  }
  if (block.reasoningContent) return reasoning(block.reasoningContent.reasoningText);
  if (block.cachePoint) return { type: "json", name: "Cache point", value: block.cachePoint };
  if (block.thoughtSignature && Object.keys(block).length === 1) return reasoning();
  return "json" in block ? json(block.json) : null;
}

function blocksOf(content) {
  return list(content).map((block) => {
    if (isText(block)) return { type: "text", text: block };
    if (!isObject(block)) return json(block);
    return (isText(block.type) ? typedBlock(block) : keyedBlock(block)) ?? media(block) ?? json(block);
  });
}

function chatCall(asked) {
  const inner = asked?.function ?? asked?.custom ?? asked;
  return isText(inner?.name) ? call(inner.name, asked.id, inner.arguments ?? inner.input) : json(asked);
}

export function readMessage(message) {
  if (isText(message)) return { role: "input", blocks: blocksOf(message) };
  if (Array.isArray(message) && message.every(Number.isInteger)) {
    return {
      role: "input",
      blocks: [{ type: "json", name: plural(message.length, "token id"), value: message }],
    };
  }
  if (!isObject(message)) return { role: "input", blocks: [json(message)] };
  if (!("role" in message || "parts" in message)) {
    const [block] = blocksOf(message);
    return {
      role: { result: "tool", call: "assistant", reasoning: "assistant" }[block.type] ?? "item",
      blocks: [block],
    };
  }
  const role = message.role === "model" ? "assistant" : (textOr(message.role) ?? "user");
  const content = blocksOf(message.content ?? message.parts);
  if (role === "tool" || role === "function") {
    const alreadyResults = content.length && content.every((block) => block.type === "result");
    return {
      role: "tool",
      blocks: alreadyResults ? content : [result(message.name, message.tool_call_id, content)],
    };
  }
  const thought = message.reasoning_content ?? message.reasoning;
  const blocks = [
    ...(thought ? [reasoning(thought)] : []),
    ...content.filter((block) => block.type !== "text" || block.text),
    ...(isText(message.refusal) ? [{ type: "refusal", text: message.refusal }] : []),
    ...list(message.tool_calls ?? message.function_call).map(chatCall),
  ];
  if (!blocks.length) return { role, blocks: [json(message)] };
  return { role: blocks.every((block) => block.type === "result") ? "tool" : role, blocks };
}

/** The names of the tools in one entry of a request's `tools`. */
export function toolNames(tool) {
  const declared = tool?.functionDeclarations ?? tool?.function_declarations;
  return list(declared ?? tool?.function ?? tool?.custom ?? tool?.toolSpec ?? tool).map(
    (each) => textOr(each?.name ?? each?.type) ?? Object.keys(each ?? {})[0] ?? "tool",
  );
}
