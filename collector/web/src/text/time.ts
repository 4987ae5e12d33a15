/** Moments and ranges. The page works in Unix seconds, and shows the reader's own time zone. */

export interface Range {
  from: string;
  to: string;
}

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86400, w: 604800 };

/** How long before now a time such as "now" or "-1h30m" is; null for a fixed time. */
export function secondsAgo(time: string): number | null {
  if (time === "now") return 0;
  if (!/^(now)?-(\d+(\.\d+)?[smhdw])+$/.test(time)) return null;
  let total = 0;
  for (const [, size, unit] of time.matchAll(/([\d.]+)([smhdw])/g)) {
    total += Number(size) * UNIT_SECONDS[unit];
  }
  return total;
}

/** Any time that the collector takes or gives. NaN when it is none. */
export function unixSeconds(time: string, now = Date.now() / 1000): number {
  const ago = secondsAgo(time);
  if (ago !== null) return now - ago;
  return /^[\d.]+$/.test(time) ? Number(time) : Date.parse(time) / 1000;
}

export function rfc3339(seconds: number): string {
  return new Date(seconds * 1000).toISOString().replace(".000", "");
}

export function fixedRange(from: number, to: number): Range {
  return { from: rfc3339(Math.floor(from)), to: rfc3339(Math.ceil(to)) };
}

/** In the largest unit that gives a whole number: "90m". */
export function span(seconds: number): string {
  const unit = ["d", "h", "m"].find((name) => seconds && seconds % UNIT_SECONDS[name] === 0) ?? "s";
  return `${seconds / UNIT_SECONDS[unit]}${unit}`;
}

const relative = (ago: number) => (ago === 0 ? "now" : `-${span(ago)}`);

/** A time that no longer follows the clock, if the clock is stopped `at` some Unix second. */
export function anchoredTime(time: string, at: number | undefined): string {
  return at === undefined || secondsAgo(time) === null ? time : rfc3339(unixSeconds(time, at));
}

export function anchored({ from, to }: Range, at: number | undefined): Range {
  return { from: anchoredTime(from, at), to: anchoredTime(to, at) };
}

/** The same range, some seconds earlier. One that follows the clock goes on following it. */
export function earlier(range: Range, seconds: number, now?: number): Range {
  const [from, to] = [secondsAgo(range.from), secondsAgo(range.to)];
  if (from !== null && to !== null) {
    return { from: relative(from + seconds), to: relative(to + seconds) };
  }
  const [start, end] = [range.from, range.to].map((time) => unixSeconds(time, now) - seconds);
  return Number.isNaN(start + end) ? range : fixedRange(start, end);
}

export function lengthOf(range: Range, now = Date.now() / 1000): number {
  return Math.round(unixSeconds(range.to, now) - unixSeconds(range.from, now));
}

/** One length back (-1) or on (1), stopping at the present. */
export function stepped(range: Range, direction: number, now = Date.now() / 1000): Range {
  const length = lengthOf(range, now);
  const room = Math.round(now - unixSeconds(range.to, now));
  return earlier(range, direction < 0 ? length : -Math.min(length, room), now);
}

/** Three times as long, about the same middle, and never into the future. */
export function widened(range: Range, now = Date.now() / 1000): Range {
  const length = lengthOf(range, now);
  if (Number.isNaN(length)) return range;
  const end = unixSeconds(range.to, now) + length;
  if (end >= now) return { from: relative(3 * length), to: "now" };
  return fixedRange(end - 3 * length, end);
}

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const day = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });
const dayAndYear = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium" });

/** The time of day, after the date and the year unless they are today's, or `beside`'s. */
export function moment(seconds: number, beside = Date.now() / 1000): string {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return "?";
  const other = new Date(beside * 1000);
  if (date.toDateString() === other.toDateString()) return clock.format(date);
  const format = date.getFullYear() === other.getFullYear() ? day : dayAndYear;
  return `${format.format(date)} ${clock.format(date)}`;
}

export function describeRange(range: Range): string {
  if (range.to === "now" && secondsAgo(range.from)) return `Last ${range.from.split("-")[1]}`;
  const from = unixSeconds(range.from);
  return `${moment(from)} – ${range.to === "now" ? "now" : moment(unixSeconds(range.to), from)}`;
}

export function age(seconds: number): string {
  const unit = ["d", "h", "m"].find((name) => seconds >= 2 * UNIT_SECONDS[name]) ?? "s";
  return `${Math.max(0, Math.floor(seconds / UNIT_SECONDS[unit]))}${unit} ago`;
}
