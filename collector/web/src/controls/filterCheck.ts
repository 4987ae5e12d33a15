/** What is wrong with a filter: as far as the page can tell, and then as the collector finds. */
import { query, type Call } from "../api/call";
import type { LabelList } from "../api/types";
import type { View } from "../state/view";
import { draft, termsOf } from "../text/selector";

/** A term with no value is valid, and selects all that lack the label, but is seldom meant. */
export function unfinished(selector: string): string | null {
  const terms = termsOf(selector.replace(/^\s*\{(?!.*\}\s*$)/s, ""));
  const bare = terms.find((text) => /^\s*\w+\s*(=~|!~|!=|=)\s*$/.test(text));
  const open = bare && draft(bare);
  if (!open) return null;
  const empty = `${open.label}${open.operator}""`;
  return `The filter has no value for ${open.label}\nGive it one, or write ${empty} to mean none.`;
}

/** Fails if the filter cannot be read. */
export const checkCall = (view: View, match: string): Call => query("labels", view, { match });

export function unknownLabel({ audit }: LabelList): string | null {
  return audit.findings.find(({ code }) => code === "selection_ignored")?.message ?? null;
}
