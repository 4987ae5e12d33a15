/** The baseline of a comparison, by the collector's rules for what is left unsaid. */
import { turnTo, type View } from "../../state/view";
import { earlier, fixedRange, lengthOf, unixSeconds, type Range } from "../../text/time";

export function baseParameters({ base_match, base_from, base_to, base_capture }: View) {
  return { base_match, base_from, base_to, base_capture };
}

export function baselineOf(view: View): View {
  if (!view.base_to && !view.base_match && !view.base_capture) {
    const { from, to } = earlier(view, lengthOf(view));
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

/** The later half of the time that all `ranges` share, against the earlier half. */
export function halved(view: View, ...ranges: Range[]): View {
  const from = Math.max(...ranges.map((range) => unixSeconds(range.from)));
  const to = Math.min(...ranges.map((range) => unixSeconds(range.to)));
  return turnTo(view, "compare", fixedRange((from + to) / 2, to));
}

/** Common baselines, as changes to the view. */
export function presets(view: View): [title: string, change: Partial<View>][] {
  const alone = !view.base_match && !view.base_capture;
  const unsaid = { base_from: "", base_to: "" };
  const before = baseRange(earlier(view, lengthOf(view)));
  return [
    ["Just before", alone ? unsaid : before],
    ["A day earlier", baseRange(earlier(view, 86400))],
    ["A week earlier", baseRange(earlier(view, 7 * 86400))],
    ["Same time", alone ? baseRange(view) : unsaid],
  ];
}
