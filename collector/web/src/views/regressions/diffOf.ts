import type { Regression } from "../../api/types";
import { turnTo, type View } from "../../state/view";

const SELECTING = ["event", "capture", "match", "from", "to", "base_from", "base_to"] as const;

/** The Compare page for the collector's link: just after the step, against just before it. */
export function diffOf(view: View, { diff }: Regression): View {
  const link = new URLSearchParams(diff.slice(diff.indexOf("?")));
  const selection: Partial<View> = {};
  for (const name of SELECTING) selection[name] = link.get(name) ?? "";
  return turnTo(view, "compare", selection);
}
