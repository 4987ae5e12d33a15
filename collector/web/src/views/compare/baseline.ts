/** The baseline of a comparison, by the collector's rules for what is left unsaid. */
import type { View } from "../../state/view";
import { earlier, lengthOf, type Range } from "../../text/time";

export function baseParameters({ base_match, base_from, base_to, base_capture }: View) {
  return { base_match, base_from, base_to, base_capture };
}

export function baselineOf(view: View): View {
  const unsaid = Object.values(baseParameters(view)).every((value) => value === "");
  if (unsaid) return { ...view, ...earlier(view, lengthOf(view)) };
  return {
    ...view,
    from: view.base_from || view.from,
    to: view.base_to || view.to,
    match: view.base_match || view.match,
    capture: view.base_capture || view.capture,
  };
}

export const baseRange = ({ from, to }: Range) => ({ base_from: from, base_to: to });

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
