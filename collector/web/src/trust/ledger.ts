/** One event's audit as the parts of a bar. */
import type { EventAudit } from "../api/types";

const TERMS = [
  ["sampled", "Sampled", "In the profile"],
  ["lost", "Lost", "The kernel had no room for these samples"],
  ["dropped", "Dropped", "Discarded by the agent: a full queue, a filter or its budget"],
  ["throttled", "Throttled", "Counted while the kernel held sampling back"],
  ["short_lived", "Short-lived", "Tasks that exited before their next sample"],
  ["unexplained", "Unexplained", "What no other term accounts for"],
  ["pending", "Pending", "Progress toward the next sample"],
  ["excluded", "Excluded", "Counted but not wanted, such as idle time"],
] as const;

export interface Part {
  key: string;
  title: string;
  meaning: string;
  value: number | null;
  /** Of the count. `unexplained` is negative when more was sampled than counted. */
  share: number | null;
}

/** An event that was only counted has no ledger, but it ran for a known part of its time. */
function runningParts({ enabled_ns: enabled, running_ns: running }: EventAudit): Part[] {
  if (!enabled || running === null) return [];
  const part = (key: string, title: string, meaning: string, value: number) => {
    return { key, title, meaning, value, share: value / enabled };
  };
  return [
    part("sampled", "Counting", "Time in which the counter ran", running),
    part("throttled", "Estimated", "Time in which it waited for the PMU", enabled - running),
  ];
}

export function partsOf(audit: EventAudit): Part[] {
  const { ledger, count } = audit;
  if (!ledger) return runningParts(audit);
  return TERMS.map(([key, title, meaning]) => {
    const value = ledger[key];
    return { key, title, meaning, value, share: count && value !== null ? value / count : null };
  });
}

/** The bar's segments. Whatever the known terms leave of the count is drawn as unknown. */
export function segmentsOf(parts: Part[]): { key: string; title: string; share: number }[] {
  const known = parts.flatMap(({ key, title, share }) => (share ? [{ key, title, share }] : []));
  const rest = 1 - known.reduce((sum, { share }) => sum + share, 0);
  return rest > 1e-6 ? [...known, { key: "unknown", title: "Unknown", share: rest }] : known;
}
