/** The collector writes for users of its API. This puts what it says into the page's words. */
import { visible } from "./visible";

const REWORDINGS: [RegExp, string][] = [
  [/^bad selector/, "the filter cannot be read"],
  [/^the selector/, "the filter"],
  [/ at ''$/, " at its end"],
  [/^match (names|filters)/, "the filter $1"],
  [/^by names/, "Split by names"],
  [/so match ignores/, "so the filter ignores"],
  [/use a label that GET \/v1\/labels lists/, "use a label that the filter suggests"],
  [/ask GET \/v1\/timeline, or (.*) match$/, "open its profile, or $1 the filter"],
  [/with by=host, and select those with match/, "with Split by, and filter to those"],
  [
    /GET \/v1\/timeline\?by=host (.*); select those with match/,
    "split by host, the timeline $1; filter to those",
  ],
  [/GET \/v1\/timeline\?by=\w+/, "the profile's timeline"],
  [/GET \/v1\/hosts shows/, "Fleet shows"],
  [/GET \/v1\/labels lists them/, "choose one from the list"],
  [/GET \/v1\/captures lists them/, "choose one under Captures"],
  [/with from, to or match/, "with the range or the filter"],
  [/\bmatch=(?=host=)/g, "the filter "],
  [/a base that (.*) another match/, "a baseline that $1 another filter"],
  [/^the base ends (.*) base_from/, "the baseline ends $1 its own start"],
  [/give an earlier base_from, or base_to as well/, "choose another range for the baseline"],
  [/put 'from' before 'to'/, "put From before To"],
  [/^(from|to|base_from|base_to): /, "the range cannot be read: "],
  [/at least resolution_ns apart/, "further apart"],
  [/lower max_nodes, narrow the query/, "narrow the range or the filter"],
  [/^ask for a later range or for functions/, "choose a later range"],
  [/^ask for a later range, other hosts or functions/, "choose a later range or other hosts"],
  [
    /^ask for fewer hosts or a shorter range, or add detail=lines/,
    "narrow the range or the filter",
  ],
  [/^fraction must be .*/, "the percentage must be above 0 and at most 100"],
  [/this route needs/, "this needs"],
  [/^send the header Authorization: Bearer TOKEN(; )?/, ""],
];

/** One line of a message, as a sentence. */
export function worded(line: string): string {
  const text = REWORDINGS.reduce((so, rewording) => so.replace(...rewording), line.trim());
  // A name that starts a line keeps its case.
  return visible(text.replace(/^[a-z](?=[a-z]*[ ,:])/, (letter) => letter.toUpperCase()));
}

export interface Message {
  cause: string;
  /** Some input, over a line of carets under the mistake in it. */
  pointer: string | null;
  remedy: string;
}

export function parseMessage(message: string): Message {
  const [cause, ...rest] = message.split("\n");
  const carets = rest.findIndex((line) => /^ *\^+$/.test(line));
  const pointer = carets > 0 ? rest.splice(carets - 1, 2) : null;
  return {
    cause: worded(cause),
    pointer: pointer && pointer.map((line) => visible(line.replace(/^ {2}/, ""))).join("\n"),
    remedy: rest.map(worded).filter(Boolean).join(". "),
  };
}

const FINDINGS: Partial<Record<string, string>> = {
  batches_missing: "Data missing",
  captures_overlap: "Work may be counted twice",
  cpu_quota_hit: "CPU quota reached",
  group_skew: "Group out of step",
  hosts_lack_event: "Some hosts lack the event",
  leader_stacks: "Stacks are the group leader's",
  not_scheduled: "Counter did not run",
  ranges_overlap: "Baseline overlaps the selection",
  selection_ignored: "Label not applied",
  short_lived_tasks: "Short-lived tasks",
};

/** Most findings' codes read well once they are words. */
export function findingTitle(code: string): string {
  return FINDINGS[code] ?? code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
}
