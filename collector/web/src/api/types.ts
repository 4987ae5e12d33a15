/**
 * The parts of the collector's answers that the page reads; docs/api.md has them all.
 * Totals past 2^53 arrive as the nearest double, which is far more exact than anything drawn.
 */

export type Verdict = "sound" | "degraded" | "suspect";
export type Labels = Record<string, string>;
export type Aggregation = "sum" | "level";
export type Interval = [low: number, high: number];
export type Series = (number | null)[];

export interface Finding {
  code: string;
  severity: "note" | "warning";
  event: string | null;
  message: string;
  advice: string | null;
  /** The worst few, of `host_count`. */
  hosts: string[];
  host_count: number;
}

export interface EventAudit {
  event: string;
  weight_unit: string | null;
  state: "counted" | "scaled" | "not_counted" | "not_supported";
  count: number | null;
  enabled_ns: number | null;
  running_ns: number | null;
  samples: {
    kept: number | null;
    lost: number | null;
    dropped: number | null;
  } | null;
  ledger: Record<string, number | null> | null;
  stacks: { complete: number; truncated: number; missing: number } | null;
}

export interface Audit {
  verdict: Verdict;
  findings: Finding[];
  events: EventAudit[];
  coverage?: { expected_ns: number; covered_ns: number } | null;
  scope?: { hosts: number; filtered: boolean; message: string | null };
}

export interface Available {
  capture: string;
  events: string[];
  sampled_events: string[];
  hosts: number;
  from: string;
  to: string;
}

export interface Answer {
  event: string;
  unit: string;
  aggregation: Aggregation | null;
  from: string;
  to: string;
  audit: Audit;
  available?: Available[];
}

export interface FunctionRow {
  name: string;
  kind: string;
  self: number;
  total: number;
  self_share: number;
  total_share: number;
  self_interval: Interval | null;
  total_interval: Interval | null;
}

export interface Profile extends Answer {
  total: number;
  samples: number;
  share_of_whole: number | null;
  /** How far short any frame of the graph may be. Absent where every stack is always read. */
  tree_error?: number;
  /** Whether `from` and `to` leave out an end of the range that has no rollup. */
  trimmed?: boolean;
  /** Those that are shown: all, language or native. */
  frames: string;
  names: string[];
  kinds: string[];
  nodes: {
    parent: number[];
    name: number[];
    self: number[];
    base_self?: number[];
  };
  functions: FunctionRow[];
}

/** Each array follows `events`, whose first is the group's leader. */
export interface Ratios {
  /** The leader's. */
  unit: string;
  events: string[];
  functions: { name: string; self_ratios: Series }[];
}

export interface Shift {
  base_share: number | null;
  share: number | null;
  change: number | null;
  interval: Interval | null;
  p: number | null;
  significant: boolean;
}

export interface Change {
  name: string;
  kind: string;
  significant: boolean;
  self: Shift;
  total: Shift;
}

export interface Cost {
  base: number | null;
  value: number | null;
  ratio: number | null;
  interval: Interval | null;
  /** Over what the common ratio explains. Its sign says whether it got worse. */
  excess: number | null;
  p: number | null;
  significant: boolean;
}

/** Only a cause is `significant`. */
export interface CostChange extends Change {
  measure: "self" | "total";
  cost: Cost;
  cause: string | null;
  moved: boolean;
  moved_with: string | null;
}

interface TwoProfiles extends Profile {
  base: Answer & { total: number; samples: number };
  test: { enough: boolean; message: string; significant: number };
}

export interface ShareDiff extends TwoProfiles {
  basis: "share";
  changes: Change[];
}

export interface CostDiff extends TwoProfiles {
  basis: "cost";
  per: string;
  cost_unit: string | null;
  exposure: number;
  base_exposure: number;
  base_scale: number | null;
  total_cost: Cost & { message: string };
  common_ratio: number | null;
  changes: CostChange[];
}

export type Diff = ShareDiff | CostDiff;

export interface Regression {
  function: string;
  kind: string;
  measure: "self" | "total";
  labels: Labels;
  time: string;
  time_error_ns: number;
  before: number;
  after: number;
  change: number;
  share: number | null;
  p: number;
  changed: Partial<Record<string, { before: string | null; after: string }>>;
  /** A path and query of /v1/diff. */
  diff: string;
}

export interface Regressions extends Answer {
  cost_unit: string | null;
  truncated: boolean;
  scan: { enough: boolean; message: string; from: string; to: string; groups: number };
  regressions: Regression[];
}

export interface Buckets extends Answer {
  step_ns: number;
  times: number[];
}

export interface Timeline extends Buckets {
  total: number;
  hosts: number[];
  covered_ns: number[];
  lost: Series;
  dropped: Series;
  series: {
    labels: Labels;
    total: number;
    values: Series;
    rates: Series;
    function_total?: number;
    function_totals?: Series;
    function_rates?: Series;
  }[];
}

export interface CounterSeries {
  event: string;
  unit: string;
  aggregation: Aggregation;
  by_label_set: boolean;
  labels: Labels;
  state: EventAudit["state"];
  total: number | null;
  values: Series;
  rates: Series;
  running: Series;
  scaled: (boolean | null)[];
  hosts: number[];
}

export interface Metric {
  name: string;
  description: string;
  is_share: boolean;
  numerator: string;
  /** Null unless all its events were counted over exactly the same time. */
  group: number | null;
  labels: Labels;
  value: number | null;
  values: Series;
}

export interface Outlier {
  host: string;
  of: string;
  value: number;
  median: number;
  peers: number;
}

export interface Counters extends Buckets {
  series: CounterSeries[];
  metrics: Metric[];
  outliers: Outlier[];
}

export interface Host {
  id: string;
  host: string;
  namesake: boolean;
  labels: Labels;
  state: string;
  capture: string | null;
  sampled_event: string | null;
  last_contact: string | null;
  last_data: string | null;
  cpus: number | null;
  kernel: string | null;
  arch: string | null;
  agent_version: string | null;
  load: number | null;
  coverage: number | null;
  lost_share: number | null;
  verdict: Verdict | null;
  findings: string[] | null;
  agent_cpu: number | null;
  agent_rss_bytes: number | null;
}

export interface Hosts {
  now: string;
  count: number;
  hosts: Host[];
}

export interface Catalogue {
  labels: string[];
  sample_labels: string[];
  available: Available[];
}

export interface LabelList extends Catalogue {
  audit: Audit;
  values?: string[];
}

export interface CaptureHost {
  agent: string;
  host: string;
  state: "pending" | "running" | "done" | "failed";
  reason: string | null;
}

export interface Capture {
  id: string;
  name: string;
  state: "running" | "done" | "stopped" | "failed";
  request: {
    match?: string | null;
    fraction?: number;
    events: string;
    mode: string;
    duration: string;
  };
  /** Only of one that a host started by itself: what set it off, and where. */
  trigger?: string;
  host?: string;
  created: string;
  deadline: string;
  stopped: string | null;
  /** What it has stored. */
  data: { from: string; to: string; sampled: boolean } | null;
  event: string | null;
  from: string;
  to: string;
  note: string | null;
  counts: Record<CaptureHost["state"], number>;
  hosts?: CaptureHost[];
}

export interface Captures {
  captures: Capture[];
  /** The `before` of the older ones, if there are any. */
  next?: string;
}

export interface Preview {
  matching: number;
  drawn: number;
}

export interface Annotation {
  time: string;
  text: string;
  /** A change of version that the collector found by itself. */
  automatic: boolean;
}

/** What a collector serves with --open. */
export interface Opened {
  from: string;
  to: string;
  match: string;
  capture: string;
  event: string;
}
