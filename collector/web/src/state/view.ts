/** Everything that decides what the page shows. It lives in the URL's fragment and nowhere else. */

export const PAGES = ["profile", "compare", "counters", "fleet", "captures"] as const;
export type Page = (typeof PAGES)[number];

export const titleOf = (page: Page) => page[0].toUpperCase() + page.slice(1);

/** What the collector takes an empty `event` to mean. */
export const DEFAULT_EVENT = "cpu-clock";

/** A field at its default is left out of the URL. */
const DEFAULTS = {
  from: "-15m",
  to: "now",
  match: "",
  event: "",
  capture: "default",
  live: "on",
  trust: "closed",
  // The flame graph and its table.
  value: "weight",
  detail: "functions",
  graph: "down",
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
  // The fleet's table, and the capture being watched.
  show: "",
  id: "",
};
type Field = keyof typeof DEFAULTS;
const FIELDS = Object.keys(DEFAULTS) as Field[];

export interface View extends Record<Field, string> {
  page: Page;
  /** The names from the graph's root down to the frame that fills its width. */
  zoom: string[];
}

export function parseView(fragment: string): View {
  const parameters = new URLSearchParams(fragment.replace(/^#/, ""));
  const page = PAGES.find((name) => name === parameters.get("view")) ?? "profile";
  const view: View = { ...DEFAULTS, page, zoom: parameters.getAll("zoom") };
  for (const field of FIELDS) view[field] = parameters.get(field) || DEFAULTS[field];
  return view;
}

export function formatView(view: View): string {
  const parameters = new URLSearchParams({ view: view.page });
  for (const field of FIELDS) {
    if (view[field] !== DEFAULTS[field]) parameters.set(field, view[field]);
  }
  for (const name of view.zoom) parameters.append("zoom", name);
  return `#${parameters.toString()}`;
}

/** Another page on the same selection, without what belonged to the page being left. */
export function turnTo(view: View, page: Page, change: Partial<View> = {}): View {
  const { from, to, match, event, capture, live } = view;
  return { ...DEFAULTS, zoom: [], page, from, to, match, event, capture, live, ...change };
}
