/** From a spike in a counter to the profile that explains it. */
import type { Counters, Series } from "../../api/types";
import type { Chart } from "../../charts/plot";
import { DEFAULT_EVENT, turnTo, type View } from "../../state/view";
import { unixSeconds, type Range } from "../../text/time";

/** A spike is this many times its line's median, and rises this many times as far as any other. */
const STANDS_OUT = 2;

function median(values: Series): number {
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  return known.at(Math.floor((known.length - 1) / 2)) ?? 0;
}

export const sampledEvents = ({ audit }: Counters) =>
  audit.events.filter(({ ledger }) => ledger).map(({ event }) => event);

/** The profile of the counter's own event if that was sampled, or of another, or else the view. */
export function profileOf(view: View, counters: Counters, counter: string): View {
  const sampled = sampledEvents(counters);
  const event = [counter, view.event, DEFAULT_EVENT, ...sampled].find((name) =>
    sampled.includes(name),
  );
  return event ? turnTo(view, "profile", { event }) : view;
}

/** The index of the one line that spikes within the range; null if none does, or several do. */
export function spikingLine({ times, lines }: Chart, range: Range): number | null {
  const [from, to] = [unixSeconds(range.from), unixSeconds(range.to)];
  const inside = (i: number) => times[i] >= from && times[i] < to;
  const rises = lines.map(({ values }, index) => {
    const outside = values.filter((value, i) => value !== null && !inside(i));
    const usual = median(outside.length ? outside : values);
    const peak = Math.max(0, ...values.filter((_, i) => inside(i)).map(Number));
    return { index, rise: peak > STANDS_OUT * usual ? peak - usual : 0 };
  });
  rises.sort((a, b) => b.rise - a.rise);
  const [first, second] = [rises.at(0), rises.at(1)];
  return first && first.rise > STANDS_OUT * (second?.rise ?? 0) ? first.index : null;
}
