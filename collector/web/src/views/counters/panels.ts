/** The counters' answer as one chart for each event and each derived metric. */
import type { Counters, CounterSeries, Labels, Metric, Series } from "../../api/types";
import type { Chart, Stretch } from "../../charts/plot";
import { absences, inOrder, isRest, lineOf, trimmed } from "../../charts/series";
import { groupBy } from "../../text/groups";
import { amount, count, percent } from "../../text/quantity";

export interface Panel {
  /** The event, or the metric. */
  name: string;
  title: string;
  unit: string;
  chart: Chart;
  labels: Labels[];
}

/** How a counter's rate, or a level, is written. Nanoseconds of CPU a second are known as cores. */
export function scaleOf({ event, unit, aggregation }: CounterSeries): {
  name: string;
  format: Chart["format"];
} {
  const format = (value: number | null) => amount(value, unit);
  if (aggregation === "level") return { name: "on average", format };
  if (unit === "nanoseconds") {
    const name = /^wall-clock|^cgroup-(throttled|.*pressure)/.test(event)
      ? "seconds a second"
      : "cores";
    return { name, format: (rate) => count(rate && rate / 1e9) };
  }
  return { name: "per second", format };
}

function drawnValues({ aggregation, values, rates }: CounterSeries): Series {
  return aggregation === "level" ? values : rates;
}

/** "llc_miss_rate" is "LLC miss rate". */
export function metricTitle(name: string): string {
  const words = name.replace(/^topdown_/, "top-down: ").replaceAll("_", " ");
  return words.replace(/^(ipc|llc|l1[di]|dtlb|.)/, (start) => start.toUpperCase());
}

export function metricFormat({ is_share }: Metric): Chart["format"] {
  return is_share ? (share) => percent(share, 2) : count;
}

/** A counter that was never scheduled is as missing as a host that sent nothing. */
function stretchesOf(counters: Counters, group: CounterSeries[]): (Stretch | null)[] {
  const hosts = counters.times.map((_, i) =>
    group.reduce((sum, row) => sum + (drawnValues(row)[i] === null ? 0 : row.hosts[i]), 0),
  );
  return absences(counters, hosts).map((absence, i) =>
    absence !== "missing" && group.some(({ scaled }) => scaled[i]) ? "scaled" : absence,
  );
}

export function panelsOf(counters: Counters): Panel[] {
  const { times, step_ns, series, metrics } = counters;
  const panel = (
    name: string,
    unit: string,
    stretches: Chart["stretches"],
    rows: { labels: Labels; values: Series }[],
    format: Chart["format"],
  ): Panel => {
    // The rest of a large fleet, summed, would flatten every line that it is drawn beside.
    const drawn = inOrder(rows).filter(({ labels }) => !isRest(labels));
    const lines = drawn.map(({ labels, values }, i) => ({
      ...lineOf(labels, i, unit),
      values,
    }));
    const chart = {
      times,
      step: step_ns / 1e9,
      stacked: false,
      lines,
      stretches,
      format,
    };
    return {
      name,
      title: name,
      unit: drawn.length < rows.length ? `${unit}, ${drawn.length} chosen by their peaks` : unit,
      labels: drawn.map(({ labels }) => labels),
      chart: trimmed(chart, counters),
    };
  };

  const counted = series.filter(({ state }) => state !== "not_supported");
  const events = groupBy(counted, ({ event }) => event).map((group) => {
    const { name, format } = scaleOf(group[0]);
    const rows = group.map((row) => ({
      labels: row.labels,
      values: drawnValues(row),
    }));
    // On a whole host the clock runs on idle CPUs too, so its chart is flat.
    const audited = counters.audit.events.find(({ event }) => event === group[0].event);
    const withIdle = name === "cores" && audited?.ledger?.excluded;
    const unit = withIdle ? "cores, busy or idle" : name;
    return panel(group[0].event, unit, stretchesOf(counters, group), rows, format);
  });
  // Kinds of CPU, and of core, each have a metric of the same name from events of their own.
  const derived = groupBy(metrics, ({ name, numerator }) => `${name} ${numerator}`).map((group) => {
    const known = times.map((_, i) => Number(group.some(({ values }) => values[i] !== null)));
    const [{ name, description, numerator }] = group;
    const unit = name.includes("_per_") ? "" : description;
    const hasNamesake = metrics.some((other) => other.name === name && !group.includes(other));
    return {
      ...panel(name, unit, absences(counters, known), group, metricFormat(group[0])),
      title: hasNamesake ? `${metricTitle(name)} (${numerator})` : metricTitle(name),
    };
  });
  return [...derived, ...events];
}
