/** A capture in words, and the way to its result. */
import type { Capture } from "../../api/types";
import { turnTo, type View } from "../../state/view";
import { whole } from "../../text/quantity";
import { fixedRange, secondsAgo, span, unixSeconds } from "../../text/time";

/** The page and the selection that show what a capture gathered. */
export function resultOf(view: View, capture: Capture): View {
  const { name, event, request, data, state } = capture;
  const sampled = data?.sampled ?? request.mode !== "count";
  // Data goes on arriving for a moment after a stop.
  const over = data && state !== "running" && capture.counts.running === 0;
  const { from, to } = over ? fixedRange(unixSeconds(data.from), unixSeconds(data.to)) : capture;
  // Other hosts' triggered captures have the same name.
  const match = capture.trigger ? (request.match ?? "") : "";
  const selection = { capture: name, event: event ?? "", from, to, match };
  return turnTo(view, sampled ? "profile" : "counters", selection);
}

export function tally({ counts }: Capture): string {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return present.map(([state, count]) => `${whole(count)} ${state}`).join(", ") || "no hosts";
}

/** What narrows it comes first, since a table may cut off the end. */
export function targetOf({ request: { match, fraction = 1 }, trigger, host }: Capture): string {
  if (trigger) return `${host} (${trigger})`;
  const share = fraction < 1 ? `${Number((100 * fraction).toPrecision(6))}% of ` : "";
  return share + (match || (share ? "the fleet" : "every host"));
}

/** How long it ran, where that is less than was planned. */
export function durationOf({ request, created, stopped }: Capture): string {
  const ran = stopped ? Math.round(unixSeconds(stopped) - unixSeconds(created)) : Infinity;
  const planned = secondsAgo(`-${request.duration}`) ?? Infinity;
  return ran < planned ? `${span(ran)} of ${request.duration}` : request.duration;
}
