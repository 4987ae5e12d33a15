/** Reads a time as the page writes it, in the reader's zone, or as the collector does. */
import { rfc3339, secondsAgo } from "./time";

const MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const NUMERIC_DATE = /(?<year>\d{4})-(?<month>\d\d)-(?<day>\d\d)/;
const WORDED_DATE = /(?<day>\d\d?) (?<month>[a-z]{3})[a-z]*(?: (?<year>\d{4}))?/;
const CLOCK = /(?:^|,? |(?<=\d)t)(\d\d?):([0-5]\d)(?::([0-5]\d))?$/;
const WITH_ZONE = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)$/;

/** Midnight of a date. What it leaves out is as in `beside`. */
function readDate(text: string, beside: Date): Date | null {
  if (text === "") return new Date(beside.getFullYear(), beside.getMonth(), beside.getDate());
  const found = NUMERIC_DATE.exec(text) ?? WORDED_DATE.exec(text);
  if (found?.[0] !== text || !found.groups) return null;
  const { year, month, day } = found.groups;
  const index = (Number(month) || MONTHS.indexOf(month) + 1) - 1;
  const date = new Date(Number(year) || beside.getFullYear(), index, Number(day));
  return date.getMonth() === index ? date : null;
}

/**
 * A time that the collector takes, or null. As in `moment`, a missing date or year is that of
 * `beside`, which is in Unix seconds.
 */
export function readTime(typed: string, beside: number): string | null {
  if (secondsAgo(typed) !== null || /^\d{9,10}(\.\d+)?$/.test(typed)) return typed;
  if (WITH_ZONE.test(typed)) return Number.isNaN(Date.parse(typed)) ? null : typed;
  const text = typed.toLowerCase().replace(/\s+/g, " ");
  const [hours = 0, minutes = 0, seconds = 0] = CLOCK.exec(text)?.slice(1).map(Number) ?? [];
  const date = readDate(text.replace(CLOCK, ""), new Date(1000 * beside));
  if (!date || text === "" || hours > 23) return null;
  return rfc3339(date.setHours(hours, minutes, seconds || 0) / 1000);
}
