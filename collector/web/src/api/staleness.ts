/** Whether anything on the page is older than it should be. */
import { useEffect } from "preact/hooks";
import { Signal } from "../state/signal";

const overdue = new Set<{ since: number }>();

/** In Unix seconds; null while every answer is fresh. */
export const staleSince = new Signal<number | null>(null);

function publish(): void {
  staleSince.set(overdue.size ? Math.min(...[...overdue].map(({ since }) => since)) : null);
}

/** Calls the page stale for as long as `since` is not null. */
export function useStaleSince(since: number | null): void {
  useEffect(() => {
    if (since === null) return;
    const entry = { since };
    overdue.add(entry);
    publish();
    return () => {
      overdue.delete(entry);
      publish();
    };
  }, [since]);
}
