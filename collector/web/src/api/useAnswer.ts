/** Keeps the answer to a call fresh for as long as a component shows it. */
import { useEffect, useState } from "preact/hooks";
import { useSignal } from "../state/signal";
import { token } from "../state/token";
import type { View } from "../state/view";
import { lengthOf, secondsAgo, unixSeconds } from "../text/time";
import type { Call } from "./call";
import { ask } from "./client";
import { Failure } from "./failure";
import { useStaleSince } from "./staleness";

export interface Asked<T> {
  /** While `loading`, the previous call's, so that the page does not flash empty. */
  answer: T | null;
  /** When the answer came, in Unix seconds. */
  came: number;
  /** Beside an answer when only its refresh failed. */
  failure: Failure | null;
  loading: boolean;
  retry: () => void;
}

/** An open page keeps the collector busy for at most a fifth of the time. */
const REST_FACTOR = 4;
const RETRY_MS = 5000;
/** An answer is overdue when it has taken this much longer than it usually does. */
const OVERDUE_MS = 4000;
/** Batches for a moment go on arriving for about this long after it. */
const SETTLING_SECONDS = 120;

/** How often a view's data is worth asking for again; null when it is paused or in the past. */
export function refreshMs(view: View): number | null {
  const settled = unixSeconds(view.to) < Date.now() / 1000 - SETTLING_SECONDS;
  if (view.live === "off" || (settled && secondsAgo(view.to) === null)) return null;
  return 1000 * Math.min(60, Math.max(2, lengthOf(view) / 450 || 0));
}

export function useAnswer<T>(call: Call | null, everyMs: number | null): Asked<T> {
  const bearer = useSignal(token);
  const [attempt, setAttempt] = useState(0);
  const key = JSON.stringify(call);
  const [state, setState] = useState({
    key: "",
    answer: null as T | null,
    came: 0,
    failure: null as Failure | null,
    tookMs: Infinity,
    /** The shorter of the last two waits, so that one stall is not taken for the usual cost. */
    usualMs: 0,
  });
  /** When the request that is on its way was sent, in Unix seconds. */
  const [sent, setSent] = useState<number | null>(null);
  const [overdue, setOverdue] = useState(false);
  const loading = call !== null && state.key !== key;

  useEffect(() => {
    const current = JSON.parse(key) as Call | null;
    if (!current) return;
    const abort = new AbortController();
    const started = performance.now();
    const settle = (answer: T | null, failure: Failure | null) => {
      if (abort.signal.aborted) return;
      const [tookMs, came] = [performance.now() - started, Date.now() / 1000];
      setSent(null);
      setState((old) => {
        if (failure?.passing && old.key === key) return { ...old, failure };
        return { key, answer, came, failure, tookMs, usualMs: Math.min(tookMs, old.tookMs) };
      });
    };
    setSent(Date.now() / 1000);
    ask<T>(current, abort).then(
      (answer) => settle(answer, null),
      (error: unknown) => settle(null, Failure.from(error)),
    );
    return () => abort.abort();
  }, [key, bearer, attempt]);

  useEffect(() => {
    setOverdue(false);
    if (sent === null) return;
    const timer = setTimeout(() => setOverdue(true), OVERDUE_MS + state.usualMs);
    return () => clearTimeout(timer);
  }, [sent, state.usualMs]);
  const stale = call !== null && state.answer !== null && (overdue || state.failure !== null);
  useStaleSince(stale ? (loading ? sent : state.came) : null);

  useEffect(() => {
    if (everyMs === null || loading || sent !== null || state.failure?.passing === false) return;
    const wait = state.failure ? RETRY_MS : Math.max(everyMs, REST_FACTOR * state.usualMs);
    const timer = setInterval(() => {
      if (document.hidden) return;
      clearInterval(timer);
      setAttempt((count) => count + 1);
    }, wait);
    return () => clearInterval(timer);
  }, [state, loading, sent, everyMs]);

  return {
    answer: call && state.answer,
    came: state.came,
    failure: call && !loading ? state.failure : null,
    loading,
    retry: () => setAttempt((count) => count + 1),
  };
}
