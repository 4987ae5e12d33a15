/** Keeps the view and the browser's history in step. `go`, or a link, is the only way to change it. */
import { Signal } from "./signal";
import { signIn } from "./token";
import { formatView, parseView, paused, type View } from "./view";

/** Not read as a form's field is, since a token in base64 has plus signs. */
function offeredToken(): string | undefined {
  const text = /[#&]token=([^&]*)/.exec(location.hash)?.[1];
  return text?.replace(/%([0-7][0-9a-f])/gi, decodeURIComponent);
}

/** A link may sign the page in with #token=, which then leaves the address bar and the history. */
function readLocation(): View {
  const written = parseView(location.hash);
  const view = written.live === "off" && !written.at ? { ...written, ...paused() } : written;
  const offered = offeredToken();
  if (offered !== undefined) signIn(offered);
  if (offered !== undefined || view !== written) history.replaceState(null, "", formatView(view));
  return view;
}

export const currentView = new Signal(readLocation());

/** The gesture that made the newest entry of the history, while it goes on. */
let ongoing: object | undefined;

export function rereadLocation(): void {
  ongoing = undefined;
  currentView.set(readLocation());
}

addEventListener("popstate", rereadLocation);

/** Makes a change that Back undoes. Changes of one `gesture`, such as typing a word, are one step. */
export function go(change: Partial<View>, gesture?: object): void {
  const next = formatView({ ...currentView.value, ...change });
  if (next === formatView(currentView.value)) return;
  if (gesture && gesture === ongoing) history.replaceState(null, "", next);
  else history.pushState(null, "", next);
  ongoing = gesture;
  currentView.set(parseView(next));
}
