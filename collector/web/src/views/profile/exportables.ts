/** The table and the graphs of a profile or a comparison, as the collector writes them. */
import { withParameters, type Call } from "../../api/call";
import type { Exportable } from "../../controls/Export";
import type { View } from "../../state/view";

export function exportables(view: View, call: Call): Exportable[] {
  const table: Exportable = { title: "Table", call, formats: ["top"] };
  // Left to itself, the collector gives a pprof its lines.
  const detail = view.detail === "functions" ? "" : view.detail;
  const graph = (title: string, which: string): Exportable => ({
    title,
    call: withParameters(call, { detail, view: which, function: view.function }),
    formats: ["folded", "pprof", "svg", "json"],
  });
  if (view.function) return [graph("Callers", "callers"), graph("Callees", "callees"), table];
  const whole = view.zoom.length ? ", zoomed out" : "";
  if (view.graph === "up") return [graph(`Inverted flame graph${whole}`, "inverted"), table];
  return [table, graph(`Flame graph${whole}`, "")];
}
