/** Runs what a button or a form asks for, one at a time, and keeps its failure to be shown. */
import { useRef, useState } from "preact/hooks";
import { Failure } from "./failure";

export function useAction() {
  const [state, setState] = useState({ busy: false, failure: null as Failure | null });
  // A second click can come before the button has been drawn as disabled.
  const running = useRef(false);
  const finish = (failure: Failure | null) => {
    running.current = false;
    setState({ busy: false, failure });
  };
  const run = (action: () => Promise<unknown>) => {
    if (running.current) return;
    running.current = true;
    setState({ busy: true, failure: null });
    action().then(
      () => finish(null),
      (error: unknown) => finish(Failure.from(error)),
    );
  };
  const dismiss = () => setState((old) => ({ ...old, failure: null }));
  return { ...state, run, dismiss };
}
