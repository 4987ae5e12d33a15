/** A request to the collector as plain data, so that it can be sent, saved or written as curl. */
import { pausedAt, type View } from "../state/view";
import { anchored } from "../text/time";

export interface Call {
  path: string;
  /** Empty values are left out, and a list repeats its name. */
  parameters?: Record<string, string | string[]>;
  method?: "POST" | "DELETE";
  body?: object;
}

function entries(call: Call): [string, string][] {
  return Object.entries(call.parameters ?? {})
    .flatMap(([name, values]) => [values].flat().map((value): [string, string] => [name, value]))
    .filter(([, value]) => value !== "");
}

/** Relative to the page, which therefore works under any prefix that a proxy gives it. */
export function address(call: Call): string {
  const query = entries(call).map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return `v1/${call.path}${query.length ? "?" : ""}${query.join("&")}`;
}

/** A query of the view's selection. */
export function query(path: string, view: View, more: Call["parameters"] = {}): Call {
  const { match, event, capture } = view;
  const { from, to } = anchored(view, pausedAt(view));
  return { path, parameters: { from, to, match, event, capture, ...more } };
}

export function withParameters(call: Call, more: Record<string, string>): Call {
  return { ...call, parameters: { ...call.parameters, ...more } };
}

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
export const shellWord = (text: string) => (/^[\w./:-]+$/.test(text) ? text : quoted(text));

/** The token is named, never written: commands get pasted into tickets. */
export function curl(call: Call, page: string, needsToken: boolean): string {
  const words = ["curl -sS"];
  if (needsToken) words.push('-H "Authorization: Bearer $TALLY_TOKEN"');
  if (call.method) words.push(`-X ${call.method}`);
  if (call.body) {
    words.push("-H 'Content-Type: application/json' -d", quoted(JSON.stringify(call.body)));
  }
  return [...words, quoted(new URL(address(call), page).href)].join(" ");
}
