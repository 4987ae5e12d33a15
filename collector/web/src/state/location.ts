/** Keeps the view and the browser's history in step. */
import { Signal } from "./signal";
import { setToken } from "./token";
import { formatView, parseView, type View } from "./view";

/** A link may sign the page in with #token=, which then leaves the address bar and the history. */
function readLocation(): View {
  const view = parseView(location.hash);
  const offered = new URLSearchParams(location.hash.slice(1)).get("token");
  if (offered !== null) {
    setToken(offered);
    history.replaceState(null, "", formatView(view));
  }
  return view;
}

export const currentView = new Signal(readLocation());
addEventListener("popstate", () => currentView.set(readLocation()));

/** Makes a change that Back undoes. */
export function go(change: Partial<View>): void {
  const next = formatView({ ...currentView.value, ...change });
  if (next === formatView(currentView.value)) return;
  history.pushState(null, "", next);
  currentView.set(parseView(next));
}

/** Makes a change too small for a history entry, such as one typed letter. */
export function amend(change: Partial<View>): void {
  const next = formatView({ ...currentView.value, ...change });
  history.replaceState(null, "", next);
  currentView.set(parseView(next));
}
