/** Everything that decides what the page shows. It lives in the URL's fragment and nowhere else. */
import { following } from "../text/selector";

export const PAGES = [
  "profile",
  "compare",
  "counters",
  "fleet",
  "captures",
  "services",
  "regressions",
] as const;
export type Page = (typeof PAGES)[number];

export const titleOf = (page: Page) => page[0].toUpperCase() + page.slice(1);

/** What the collector takes an empty `event` to mean. */
export const DEFAULT_EVENT = "cpu-clock";
export const WALL_CLOCK = "wall-clock";

/** A field at its default is left out of the URL. */
const DEFAULTS = {
  from: "-15m",
  to: "now",
  match: "",
  event: "",
  capture: "default",
  live: "on",
  // When it was paused, in Unix seconds. "now" and "-15m" then count from that moment.
  at: "",
  trust: "closed",
  // The flame graph and its table.
  value: "weight",
  detail: "functions",
  frames: "auto",
  group: "function",
  focus: "",
  ignore: "",
  graph: "down",
  exact: "",
  search: "",
  function: "",
  sort: "",
  by: "",
  // The baseline of a comparison. With all four empty, it is the range just before.
  base_match: "",
  base_from: "",
  base_to: "",
  base_capture: "",
  changes: "significant",
  // "cost" or "share". If it is empty, the collector chooses.
  basis: "",
  // The fleet's table.
  show: "",
  // The capture being watched, the order of its hosts, and the page of the list.
  id: "",
  host_sort: "",
  before: "",
};
type Field = keyof typeof DEFAULTS;
const FIELDS = Object.keys(DEFAULTS) as Field[];

export interface View extends Record<Field, string> {
  page: Page;
  /** The names from the graph's root down to the frame that fills its width. */
  zoom: string[];
}

export function changeDefaults(change: Partial<Record<Field, string>>): void {
  Object.assign(DEFAULTS, change);
}

/** A step must have lasted to be found, so its page looks further back, unless a file is open. */
function defaultsOf(page: Page): typeof DEFAULTS {
  const scans = page === "regressions" && DEFAULTS.to === "now";
  return scans ? { ...DEFAULTS, from: "-24h" } : DEFAULTS;
}

export function parseView(fragment: string): View {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ""));
  const page = PAGES.find((name) => name === parameters.get("view")) ?? "profile";
  const view: View = { ...DEFAULTS, page, zoom: parameters.getAll("zoom") };
  for (const field of FIELDS) view[field] = parameters.get(field) || defaultsOf(page)[field];
  if (view.live !== "off" || !/^\d{1,11}$/.test(view.at)) view.at = "";
  return view;
}

export function formatView(view: View): string {
  const parameters = new URLSearchParams({ view: view.page });
  for (const field of FIELDS) {
    if (view[field] !== defaultsOf(view.page)[field]) parameters.set(field, view[field]);
  }
  for (const name of view.zoom) parameters.append("zoom", name);
  return `#${parameters.toString()}`;
}

/** Another page on the same selection, without what belonged to the page being left. */
export function turnTo(view: View, page: Page, change: Partial<View> = {}): View {
  const { from, to, match, event, capture, live, at } = view;
  return { ...DEFAULTS, zoom: [], page, from, to, match, event, capture, live, at, ...change };
}

/** Where a page's tab leads. The fleet as it is now is not to be seen through a capture's result. */
export function tabOf(view: View, page: Page): View {
  const { from, to, match, event, capture } = defaultsOf(page);
  const leaves = view.capture !== capture && ["fleet", "captures", "services"].includes(page);
  const range = hasDefaultRange(view) ? { from, to } : {};
  return turnTo(view, page, leaves ? { from, to, match, event, capture } : range);
}

export const hasDefaultRange = ({ page, from, to }: View) =>
  from === defaultsOf(page).from && to === DEFAULTS.to;

/** Rounded up, so that pausing hides nothing that was stored in this very second. */
export const paused = () => ({ live: "off", at: String(Math.ceil(Date.now() / 1000)) });

export const pausedAt = ({ at }: View) => (at ? Number(at) : undefined);

/** The change to another filter. A baseline that has its own follows, so that the two stay alike. */
export function refiltered(view: View, match: string): Pick<View, "match" | "base_match"> {
  return { match, base_match: view.base_match && following(view.base_match, view.match, match) };
}
