/** The keys that work anywhere outside a text field. The help dialog is drawn from this table. */
import { currentView, go } from "../state/location";
import { Signal } from "../state/signal";
import { toggleTheme } from "../state/theme";
import { PAGES, paused, pausedAt, tabOf, type View } from "../state/view";
import { stepped, widened } from "../text/time";
import { toggleTrust } from "../trust/TrustBar";

export const helpIsOpen = new Signal(false);

export function toggleLive(view: View): void {
  go(view.live === "on" ? paused() : { live: "on", at: "" });
}

const focus = (selector: string) => document.querySelector<HTMLElement>(selector)?.focus();

function stepOut(view: View): void {
  if (view.function) go({ function: "" });
  else if (view.zoom.length) go({ zoom: [] });
  else go({ search: "" });
}

type Shortcut = [keys: string[], does: string, run: (view: View, which: number) => void];

export const SHORTCUTS: Shortcut[] = [
  [PAGES.map((_, i) => String(i + 1)), "Go to a page", (view, i) => go(tabOf(view, PAGES[i]))],
  [["f"], "Filter by label", () => focus("[role=combobox]")],
  [["/"], "Search", () => focus("[type=search]")],
  [["g"], "Move to the flame graph", () => focus(".flame")],
  [
    ["i"],
    "Invert the flame graph",
    ({ graph }) => go({ graph: graph === "up" ? "down" : "up", zoom: [], function: "" }),
  ],
  [["Escape"], "Leave the function, the zoom or the search", stepOut],
  [
    ["[", "]"],
    "An earlier or later range",
    (view, i) => go(stepped(view, i ? 1 : -1, pausedAt(view))),
  ],
  [["-"], "Widen the range", (view) => go(widened(view, pausedAt(view)))],
  [["t"], "Open the trust bar", toggleTrust],
  [["l"], "Pause or resume live refresh", toggleLive],
  [["d"], "Dark or light", toggleTheme],
  [["?"], "This list", () => helpIsOpen.set(true)],
];

export function onShortcut(event: KeyboardEvent): void {
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = event.target as HTMLElement;
  if (target.closest("dialog")) return;
  if (target.matches("input, select")) {
    if (event.key === "Escape") target.blur();
    return;
  }
  const shortcut = SHORTCUTS.find(([keys]) => keys.includes(event.key));
  if (!shortcut) return;
  event.preventDefault();
  shortcut[2](currentView.value, shortcut[0].indexOf(event.key));
}
