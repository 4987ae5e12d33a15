/** What timelines and counter charts share: names, colours and the marking of absent hosts. */
import type { Labels } from "../api/types";
import type { Stretch } from "./plot";

/** As many as there are colours that every reader can tell apart. */
export const MAX_LINES = 6;

export const isRest = (labels: Labels) => Object.values(labels).includes("[other]");

export function lineOf(labels: Labels, index: number, alone: string) {
  const values = Object.values(labels).map((value) => value || "(none)");
  const colour = isRest(labels) ? "series-rest" : `series-${index % MAX_LINES}`;
  return { label: values.join(" ") || alone, colour };
}

/** A sum over hosts dips when some are absent, which must not be read as less work. */
export function absences(hosts: number[]): (Stretch | null)[] {
  const most = Math.max(...hosts);
  return hosts.map((count) => (count === 0 ? "missing" : count < 0.95 * most ? "partial" : null));
}
