import { groupBy } from "./groups";

/** A scope and its "::", with any template arguments nested up to two deep. */
const OUTER_SCOPE = /^(?:\w+|\(anonymous namespace\))(?:<(?:[^<>]|<[^<>]*>)*>)?::/;

/** A name cut to so many letters. Outer scopes go first, since neighbours tend to share them. */
export function fitted(name: string, letters: number): string {
  let [mark, rest] = ["", name];
  while (mark.length + rest.length > letters && OUTER_SCOPE.test(rest)) {
    [mark, rest] = ["…", rest.replace(OUTER_SCOPE, "")];
  }
  // The last scope to go may have been long, and its end is better than an empty box.
  if (mark && 2 * rest.length < letters) rest = name.slice(1 - letters);
  const text = mark + rest;
  return text.length <= letters ? text : `${rest.slice(0, letters - 1)}…`;
}

/** What the Lines detail adds to a function's name. */
const LOCATION = / ([^ ]+)(:\d+)( \[inlined\])?$/;
/** An offset in a file, or a method after its scopes. */
const ENDING = /(\+0x[0-9a-f]+|::~?\w{1,16})$/;
const LEAST_LETTERS = 6;
/** How many separate places in a name a label can show. */
const MOST_FORKS = 3;

const cut = (text: string, letters: number) =>
  text.length <= letters ? text : `${text.slice(0, Math.max(1, letters - 1))}…`;

/** A name, and the end that it must keep: its line, with as much of the file as is worth it. */
function withoutLocation(name: string, letters: number): [string, string] {
  const found = LOCATION.exec(name);
  if (!found) return [name, ""];
  const [bare, path, line] = [name.slice(0, found.index), found[1], found[2]];
  const room = Math.max(letters - bare.length - 1, Math.floor(letters / 2)) - line.length;
  return [bare, ` ${cut(path.replace(/.*\//, ""), room)}${line}`];
}

/** Where names first differ, moved back to the start of that word if it is near. */
function fork(names: string[], letters: number): number {
  let at = 0;
  while (at < names[0].length && names.every((name) => name[at] === names[0][at])) at++;
  const near = names[0].slice(Math.max(0, at - Math.floor(letters / 3)), at);
  return at - (/[a-z0-9]*$/i.exec(near)?.[0].length ?? 0);
}

interface Entry {
  /** A label is `start`, as much of `rest` as fits, and `end`. */
  start: string;
  rest: string;
  end: string;
  label: string;
}

function lookalikes(entries: Entry[]): Entry[][] {
  const groups = groupBy(entries, ({ label }) => label);
  return groups.filter((group) => group.some(({ rest }) => rest !== group[0].rest));
}

/** Labels names that look alike from where they differ, after part of where they did before. */
function tellApart(group: Entry[], letters: number): void {
  const at = fork(
    group.map(({ rest }) => rest),
    letters,
  );
  for (const entry of group) {
    const { start, end } = entry;
    const half = Math.floor((letters - start.length - end.length) / 2);
    if (half < LEAST_LETTERS) continue;
    const earlier = start && entry.rest.slice(0, Math.min(at, half));
    entry.start = start + earlier + (at > earlier.length ? "…" : "");
    entry.rest = entry.rest.slice(at);
    const room = letters - entry.start.length - end.length;
    const ending = ENDING.exec(entry.rest)?.[0] ?? "";
    const kept = room - ending.length >= letters / 2 ? ending : "";
    const middle = cut(entry.rest.slice(0, entry.rest.length - kept.length), room - kept.length);
    entry.label = entry.start + middle + kept + end;
  }
}

/** Each name cut to so many letters, keeping its line and what tells it from the others. */
export function fittedApart(names: string[], letters: number): string[] {
  const entries = names.map((name): Entry => {
    if (name.length <= letters) return { start: "", rest: name, end: "", label: name };
    const [rest, location] = withoutLocation(name, letters);
    const offset = /\+0x[0-9a-f]+$/.exec(rest)?.[0] ?? "";
    const [bare, end] = [rest.slice(0, rest.length - offset.length), offset + location];
    const room = Math.max(LEAST_LETTERS, letters - end.length);
    return { start: "", rest: bare, end, label: fitted(bare, room) + end };
  });
  for (let round = 0; round < MOST_FORKS; round++) {
    for (const group of lookalikes(entries)) tellApart(group, letters);
  }
  return entries.map(({ label }) => label);
}
