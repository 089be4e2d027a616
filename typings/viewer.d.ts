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
  /** The attempt whose reply this one continues, where the provider holds the history. */
  continued?: { run_id: string; id: string };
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
  error?: string;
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
  /** The store does not exist yet. The answer then names it, and has none of its other fields. */
  awaited?: true;
  store?: string;
}

interface RunsAnswer extends Answer {
  store: string;
  runs: Run[];
  skipped: number;
  total: number;
  /** Of all the runs that match, on any page. */
  totals: Run["totals"];
  /** Of the attempts that pass the filters, if there are filters. */
  passing: { totals: Totals; by_run: Record<string, Totals | undefined> } | null;
}

interface RunAnswer extends Answer {
  run: Run;
  attempts: Outline[];
  steps: Step[];
  events: FallbackEvent[];
  cut?: boolean;
  most?: number;
}

interface OverviewAnswer extends Answer {
  by: string;
  totals: Run["totals"];
  warnings: string[];
  group_count: number;
  /** Dearest first. The last may stand for all the rest, and then has no key. */
  groups: { key: string | null; label: string; totals: Totals }[];
  /** What the columns are split into: the first of `groups`, and then the others as one. */
  series: { label: string; colour: string }[];
  interval: "hour" | "day" | "month";
  /** `start` and `end` are ISO times, and `parts` go with `series`. */
  periods: { start: string; end: string; totals: Totals; parts: (Totals | null)[] }[];
}

interface SearchAnswer extends Answer {
  hits: {
    run_id: string;
    run_name: string | null;
    attempt_id: string;
    excerpt: string;
    found_in: string;
    model: string | null;
    started_at: number;
  }[];
  cut: boolean;
}

// From here to `Comparison`, see `_analysis/results.py`.

interface Finding {
  kind: string;
  attempt_ids: string[];
  cost_usd: number | null;
  message: string;
  reason?: string | null;
  before?: string | null;
  after?: string | null;
}

interface Explanation {
  context: Record<string, number>;
  findings: Finding[];
  cost_usd: number | null;
  unsplit_tokens: number;
  notes: string[];
}

interface Figures {
  calls: number;
  attempts: number;
  input_tokens: number | null;
  cache_read_tokens: number | null;
  output_tokens: number | null;
  cost_usd: number | null;
  unknown_costs: number;
  duration_s: number;
}

interface Call {
  attempt_id: string;
  model: string | null;
  outcome: string;
  tools_called: string[];
  figures: Figures;
}

interface CallPair {
  step: string;
  number: number;
  a: Call | null;
  b: Call | null;
  difference: { place: string; before: string; after: string } | null;
}

interface Comparison {
  a: Figures;
  b: Figures;
  steps: { step: string; a: Figures; b: Figures }[];
  tools: { name: string; a: number; b: number }[];
  calls: CallPair[];
  first_difference: CallPair | null;
  notes: string[];
}

interface CompareAnswer extends Answer {
  /** The runs to choose from. */
  runs: Run[];
  a: Run | null;
  b: Run | null;
  comparison: Comparison | null;
}

interface Source {
  live: boolean;
  onlyRun?: string;
  run(query: { id: string; since?: string | null; first: boolean }): Promise<RunAnswer>;
  attempt(query: { run: string; id: string }): Promise<Details>;
  explain(query: { id: string }): Promise<Explanation>;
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
  /** The event with which a `Fallback` gave up this attempt's whole reply. */
  turnedDown?: FallbackEvent;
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
  /** While there are filters, what the matches under each row come to. */
  shownTotals?: Map<TreeNode, Totals>;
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
  /** `arrived` says that the user came by a link, or by Back or Forward. */
  update(route: Route, arrived: boolean): void;
  focus(): void;
  close(): void;
}

interface Frame {
  showProblem(error: Error | null): void;
}

/** What `listing.js` makes a page of. */
interface Listing<Reply> {
  title: string;
  beside?: HTMLElement;
  controls: HTMLElement;
  /** Sets the controls from the address. */
  follow?(route: Route): void;
  /** `marker` is that of the answer that is shown, so that the server can say that nothing has changed. */
  ask(route: Route, marker?: string | null): Promise<Reply>;
  draw(answer: Reply, route: Route, now: number): unknown;
  /** How often to ask again. Without it, the page asks once. */
  everyMs?: number;
}

/** The element that a selector such as "button.chip" makes. */
type ElementFor<Selector> = Selector extends `${infer Tag}.${string}`
  ? ElementFor<Tag>
  : Selector extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[Selector]
    : HTMLElement;
