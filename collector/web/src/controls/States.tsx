/** What stands in for data that is on its way, absent or refused. Each says what to do next. */
import type { ComponentChildren } from "preact";
import type { Failure } from "../api/client";
import type { Asked } from "../api/useAnswer";
import { token } from "../state/token";
import { visible } from "../text/visible";
import { SignIn } from "./SignIn";

/** The collector's messages give the cause on one line, and the remedy on the next. */
export function Problem({ failure, retry }: { failure: Failure; retry?: () => void }) {
  const [cause, ...remedy] = failure.message.split("\n").map((line) => visible(line.trim()));
  if (failure.wantsToken) {
    return (
      <div class="card notice" role="alert">
        <h2>{token.value ? "This token is not enough" : "Sign in to go on"}</h2>
        {token.value && <p>{cause}</p>}
        <SignIn onDone={retry} />
      </div>
    );
  }
  return (
    <div class="problem" role="alert">
      <div>
        <strong>{cause}</strong>
        <p>
          {remedy.join(" ") ||
            (failure.passing
              ? "Try again, or ask for a shorter range."
              : "Change that, or go Back.")}
        </p>
      </div>
      {retry && failure.passing && <button onClick={retry}>Try again</button>}
    </div>
  );
}

export function Loaded<T>(props: { asked: Asked<T>; children: (answer: T) => ComponentChildren }) {
  const { answer, failure, loading, retry } = props.asked;
  return (
    <>
      {failure && <Problem failure={failure} retry={retry} />}
      {failure && answer && <p class="aside">What follows is the last answer that came.</p>}
      {answer && (
        <div class="stack" aria-busy={loading}>
          {props.children(answer)}
        </div>
      )}
      {!answer && !failure && (
        <div class="card notice loading" role="status">
          Asking the collector…
        </div>
      )}
    </>
  );
}
