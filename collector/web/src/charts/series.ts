/** What timelines and counter charts share: names, colours and the marking of absent hosts. */
import type { Buckets, Labels } from "../api/types";
import { unixSeconds } from "../text/time";
import type { Chart, Stretch } from "./plot";

/** As many as there are colours that every reader can tell apart. */
export const MAX_LINES = 6;

export const isRest = (labels: Labels) => Object.values(labels).includes("[other]");

/** Whether a filter can select the series. It cannot for the rest, or for samples that are missing. */
export const isSelectable = (labels: Labels) =>
  !Object.values(labels).some((value) => ["[other]", "[lost]", "[dropped]"].includes(value));

export function lineOf(labels: Labels, index: number, alone: string) {
  const values = Object.values(labels).map((value) => value || "(none)");
  const colour = isRest(labels) ? "series-rest" : `series-${index % MAX_LINES}`;
  return { label: values.join(" ") || alone, colour };
}

/** By label and not by size, so that a series keeps its colour from one refresh to the next. */
export function inOrder<T extends { labels: Labels }>(series: T[]): T[] {
  const key = ({ labels }: T) => `${Number(isRest(labels))} ${Object.values(labels).join(" ")}`;
  return [...series].sort((a, b) => key(a).localeCompare(key(b), "en", { numeric: true }));
}

/** A default window that starts late in its bucket, and the time for its upload. */
const IN_FLIGHT_SECONDS = 30;

function isWhole({ times, from }: Buckets): boolean[] {
  const [first, last] = [unixSeconds(from), Date.now() / 1000 - IN_FLIGHT_SECONDS];
  return times.map((time) => time >= first && time < last);
}

/**
 * A sum over hosts dips when some are absent, which must not be read as less work. A bucket that
 * is empty because it starts before the range, or is still on its way, is left unmarked.
 */
export function absences(buckets: Buckets, hosts: number[]): (Stretch | null)[] {
  // Not the very most, which a rolling restart doubles for a moment.
  const reported = hosts.filter((count) => count > 0).sort((a, b) => b - a);
  const usual = reported[Math.floor(reported.length / 10)];
  const whole = isWhole(buckets);
  return hosts.map((count, i) => {
    if (count === 0) return whole[i] ? "missing" : null;
    return count < 0.95 * usual ? "partial" : null;
  });
}

/**
 * Blanks a bucket that lacks hosts only because it starts before the range, or is still on its
 * way. Otherwise every live chart would start and end in a cliff.
 */
export function trimmed(chart: Chart, buckets: Buckets): Chart {
  const whole = isWhole(buckets);
  const blanked = <T>(values: (T | null)[]) =>
    values.map((value, i) => (chart.stretches[i] === "partial" && !whole[i] ? null : value));
  return {
    ...chart,
    lines: chart.lines.map((line) => ({ ...line, values: blanked(line.values) })),
    stretches: blanked(chart.stretches),
  };
}
