/** Turns a timeline's sum over hosts into one host's part, so that 2 hosts compare with 8. */
import type { Timeline } from "../api/types";
import type { Chart } from "./plot";

/** The time that has data, from the first bucket with samples to the last. */
function activeSeconds({ series, hosts, covered_ns, step_ns }: Timeline): number {
  const sampled = hosts.map((_, i) => series.some(({ values }) => values[i]));
  let ns = 0;
  for (let i = Math.max(0, sampled.indexOf(true)); i <= sampled.lastIndexOf(true); i++) {
    // An import may cover no time, and is then drawn over its whole bucket.
    if (covered_ns[i]) ns += covered_ns[i] / hosts[i];
    else if (sampled[i]) ns += step_ns;
  }
  return ns / 1e9;
}

/**
 * The timeline's own count of hosts will not do, as it has those that lack the selected samples.
 * Dividing by the mean that `hostSeconds` implies makes the chart's mean height the diff's cost.
 */
export function perHost(chart: Chart, timeline: Timeline, hostSeconds: number): Chart {
  const scale = activeSeconds(timeline) / hostSeconds;
  const lines = chart.lines.map((line) => ({
    ...line,
    values: line.values.map((value) => value && value * scale),
  }));
  return { ...chart, lines };
}
