import { refiltered, type View } from "../../state/view";
import { withTerm } from "../../text/selector";

/** What opening a frame changes. A process has no callers, so it becomes the filter. */
export function inspection(view: View, frame: { name: string; kind: string }): Partial<View> {
  if (frame.kind !== "process") return { function: frame.name };
  return { ...refiltered(view, withTerm(view.match, "comm", frame.name)), zoom: [] };
}
