/** Keeps the answer to a call fresh for as long as a component shows it. */
import { useEffect, useState } from "preact/hooks";
import { useSignal } from "../state/signal";
import { token } from "../state/token";
import type { View } from "../state/view";
import { lengthOf, secondsAgo, unixSeconds } from "../text/time";
import type { Call } from "./call";
import { ask, Failure } from "./client";

export interface Asked<T> {
  /** While `loading`, the previous call's, so that the page does not flash empty. */
  answer: T | null;
  /** Beside an answer when only its refresh failed. */
  failure: Failure | null;
  loading: boolean;
  retry: () => void;
}

/** An open page keeps the collector busy for at most a fifth of the time. */
const REST_FACTOR = 4;
const RETRY_MS = 5000;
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
    failure: null as Failure | null,
    tookMs: 0,
  });
  const loading = call !== null && state.key !== key;

  useEffect(() => {
    const current = JSON.parse(key) as Call | null;
    if (!current) return;
    const abort = new AbortController();
    const started = performance.now();
    const settle = (answer: T | null, failure: Failure | null) => {
      if (abort.signal.aborted) return;
      setState((old) => {
        const kept = failure?.passing && old.key === key ? old.answer : null;
        return { key, answer: answer ?? kept, failure, tookMs: performance.now() - started };
      });
    };
    ask<T>(current, abort.signal).then(
      (answer) => settle(answer, null),
      (error: unknown) => settle(null, Failure.from(error)),
    );
    return () => abort.abort();
  }, [key, bearer, attempt]);

  useEffect(() => {
    if (everyMs === null || loading || state.failure?.passing === false) return;
    const wait = Math.max(state.failure ? RETRY_MS : everyMs, REST_FACTOR * state.tookMs);
    const timer = setInterval(() => {
      if (document.hidden) return;
      clearInterval(timer);
      setAttempt((count) => count + 1);
    }, wait);
    return () => clearInterval(timer);
  }, [state, loading, everyMs]);

  return {
    answer: call && state.answer,
    failure: call && !loading ? state.failure : null,
    loading,
    retry: () => setAttempt((count) => count + 1),
  };
}
