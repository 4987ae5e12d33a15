/** The baseline of a comparison, by the collector's rules for what is left unsaid. */
import type { Available } from "../../api/types";
import { pausedAt, type View } from "../../state/view";
import { disjoint, overlaid } from "../../text/selector";
import {
  anchoredTime,
  earlier,
  fixedRange,
  lengthOf,
  unixSeconds,
  type Range,
} from "../../text/time";

export function baseParameters(view: View) {
  const { base_match, base_capture } = view;
  const [base_from, base_to] = [view.base_from, view.base_to].map((time) =>
    anchoredTime(time, pausedAt(view)),
  );
  return { base_match, base_from, base_to, base_capture };
}

const before = (view: View, seconds = lengthOf(view, pausedAt(view))) =>
  earlier(view, seconds, pausedAt(view));

export function baselineOf(view: View): View {
  if (!view.base_to && !view.base_match && !view.base_capture) {
    const { from, to } = before(view);
    return { ...view, from: view.base_from || from, to };
  }
  return {
    ...view,
    from: view.base_from || view.from,
    to: view.base_to || view.to,
    match: view.base_match || view.match,
    capture: view.base_capture || view.capture,
  };
}

export const baseRange = ({ from, to }: Range) => ({ base_from: from, base_to: to });

/** The time that all `ranges` share, in Unix seconds. If there is none, it ends before it starts. */
function shared(view: View, ...ranges: Range[]): [from: number, to: number] {
  const seconds = (end: keyof Range) =>
    ranges.map((range) => unixSeconds(range[end], pausedAt(view)));
  return [Math.max(...seconds("from")), Math.min(...seconds("to"))];
}

/** The later half of the time that all `ranges` share, against the earlier half. */
export function halved(view: View, ...ranges: Range[]): View {
  const [from, to] = shared(view, ...ranges);
  const middle = Math.round((from + to) / 2);
  return {
    ...view,
    ...fixedRange(middle, to),
    ...baseRange(fixedRange(from, middle)),
    base_capture: "",
  };
}

/** The time in which a sample may be on both sides, or null. */
export function overlapOf(view: View): Range | null {
  const base = baselineOf(view);
  const [from, to] = shared(view, view, base);
  const apart = base.capture !== view.capture || disjoint(view.match, base.match);
  return !apart && to - from > 1 ? fixedRange(from, to) : null;
}

/** A baseline's first filter is laid over the selection's, and can then be edited as a whole. */
export function withBaseFilter(view: View, typed: string): Partial<View> {
  return { base_match: typed && !view.base_match ? overlaid(view.match, typed) : typed };
}

/** A capture that ran at another time brings its own range. */
export function withBaseCapture(view: View, capture: Available | undefined): Partial<View> {
  if (!capture) return { base_capture: "" };
  const change = { base_capture: capture.capture };
  const [from, to] = shared(view, baselineOf({ ...view, ...change }), capture);
  return from < to ? change : { ...change, ...baseRange(fixedRange(...shared(view, capture))) };
}

/** Common baselines, as changes to the view. */
export function presets(view: View): [title: string, change: Partial<View>][] {
  const alone = !view.base_match && !view.base_capture;
  const unsaid = { base_from: "", base_to: "" };
  return [
    ["Just before", alone ? unsaid : baseRange(before(view))],
    ["A day earlier", baseRange(before(view, 86400))],
    ["A week earlier", baseRange(before(view, 7 * 86400))],
    ["Same time", alone ? baseRange(view) : unsaid],
  ];
}
