// The JSON that the viewer's page reads, as `_view/payloads.py` and `_records/conversation.py` write it.
// Only the type check reads this file.

type Part = { cache?: { ttl?: string } } & (
  | { type: "text" | "reasoning" | "refusal"; text: string }
  | { type: "tool_use"; id: string | null; name: string | null; arguments: string | null; by_provider?: true }
  | { type: "tool_result"; id: string | null; name: string | null; parts: Part[]; failed?: true }
  | { type: "media"; kind: string; name?: string; size?: number; sha256?: string }
  | { type: "unknown"; kind: string | null; json: string }
);

interface Message {
  role: string;
  parts: Part[];
}

interface Usage {
  input_tokens?: number | null;
  output_tokens?: number | null;
  cache_read_tokens?: number | null;
  cache_write_tokens?: number | null;
  reasoning_tokens?: number | null;
}

interface Totals {
  attempts: number;
  failed: number;
  usage: Usage;
  cost_usd: number;
  estimated_cost_usd: number;
  refused: number;
  unknown_usage: number;
  unpriced: number;
}

interface Run {
  id: string;
  name: string | null;
  started_at: number;
  ended_at: number | null;
  outcome: string;
  totals: Totals & { calls: number; lost_s: number };
  dropped: number;
  likely_cause: string | null;
  /** Sentences about calls that were not recorded. Only a timeline has them. */
  warnings?: string[];
}

/** What attempts and steps share. */
interface Timed {
  id: string;
  started_at: number;
  ended_at?: number;
  outcome: string;
  error_type?: string;
  error?: string;
  session_id?: string;
  aux_task?: string;
}

interface Step extends Timed {
  parent_id?: string;
  name: string;
  kind: string;
  /** JSON text. */
  attributes: string;
  arguments?: string;
  result?: string;
}

/** What the timeline knows of every attempt. */
interface Outline extends Timed {
  call_id: string;
  step_id?: string;
  retry_count: number;
  leg?: string;
  source: string;
  api: string;
  model?: string;
  response_model?: string;
  streaming: boolean;
  duration_s?: number;
  first_chunk_s?: number;
  status?: number;
  finish_reason?: string;
  has_refusal?: true;
  tool_names?: string[];
  usage?: Usage;
  cost_usd?: number;
  estimated_cost_usd?: number;
  unpriced_fees: string[];
}

/** What is fetched when the user opens an attempt. */
interface Details {
  system: Message | null;
  history?: Message[];
  replies: Message[];
  settings: { continues?: string };
  /** The names of the tools in each entry of `tools`. */
  offered: string[][];
  previous?: { id: string; new: number[]; dropped: number; system_changed: boolean };
  incomplete?: string;
  message_count?: number;
  request_bytes?: number;
  /** This and the fields below are JSON text, as it was sent. */
  messages?: string[];
  tools: string[];
  params: string;
  attributes: string;
  rate_limit: string;
}

type Attempt = Outline & Details;

interface FallbackEvent {
  name: string;
  leg: string;
  call_id: string;
  step_id: string | null;
  at: number;
  mode?: string;
  reason?: string;
  abandon_reason?: string;
  error_type?: string;
  degrade_from?: string;
  degrade_to?: string;
  delay_s?: number;
  down_s?: number;
  cooldown_remaining_s?: number;
}

/** An answer that is `unchanged` has `now` and nothing else. */
interface Answer {
  now: number;
  unchanged?: true;
  marker?: string | null;
}

interface RunsAnswer extends Answer {
  store: string;
  runs: Run[];
  skipped: number;
  total: number;
}

interface RunAnswer extends Answer {
  run: Run;
  attempts: Outline[];
  steps: Step[];
  events: FallbackEvent[];
  cut?: boolean;
  most?: number;
}

interface Source {
  live: boolean;
  onlyRun?: string;
  runs(query: Record<string, string | null | undefined>): Promise<RunsAnswer>;
  run(query: { id: string; since?: string | null; first: boolean }): Promise<RunAnswer>;
  attempt(query: { run: string; id: string }): Promise<Details>;
}

/** The parts of the page's address. */
type Route = Record<string, string | undefined>;

/** A row of the timeline, as `tree.js` makes it. */
interface TreeNode {
  kind: "root" | "step" | "call" | "attempt" | "event";
  id: string;
  key: string;
  /** An `Outline`, a `Step` or a `FallbackEvent`, according to `kind`. */
  // biome-ignore lint/suspicious/noExplicitAny: rows of every kind share their code.
  record: any;
  start: number;
  end?: number;
  depth: number;
  totals: Totals;
  parent: TreeNode | null;
  children: TreeNode[];
  marks: Partial<Record<"error" | "retry" | "fallback" | "broken" | "aux", boolean>>;
  name?: string;
  move?: FallbackEvent;
  isRetry?: boolean;
  /** Seconds since the call's previous attempt ended. */
  gap: number;
  call?: { attempts: Outline[]; events: FallbackEvent[] };
}

interface Tree {
  nodes: TreeNode[];
  byKey: Map<string, TreeNode>;
}

interface TimelineView {
  tree: Tree;
  matches: TreeNode[];
  /** The filters as one text, to tell when they change. */
  filters: string;
  selected: string;
  axis?: string;
  origin: number;
  now: number;
  empty: Parameters<typeof import("everycall/dom.js").emptyState>;
}

interface Page {
  element: HTMLElement;
  update(route: Route): void;
  focus(): void;
  close(): void;
}

/** The element that a selector such as "button.chip" makes. */
type ElementFor<Selector> = Selector extends `${infer Tag}.${string}`
  ? ElementFor<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;

// JSON source text access, which TypeScript's own library does not yet describe.
interface JSON {
  parse(
    text: string,
    reviver: (key: string, value: unknown, context?: { source: string }) => unknown,
  ): object;
  rawJSON(text: string): object;
}
