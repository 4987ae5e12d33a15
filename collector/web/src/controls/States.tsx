/** What stands in for data that is on its way, absent or refused. Each says what to do next. */
import type { ComponentChildren } from "preact";
import type { Failure } from "../api/failure";
import type { Asked } from "../api/useAnswer";
import { token } from "../state/token";
import { parseMessage } from "../text/messages";
import { moment } from "../text/time";
import { Mistake } from "./Mistake";
import { SignIn } from "./SignIn";

interface Props {
  failure: Failure;
  retry?: () => void;
}

/** A failed call, with the way on: signing in, or trying again. */
export function Problem({ failure, retry }: Props) {
  if (failure.wantsToken) {
    return (
      <div class="card notice">
        <div role="alert">
          <h2>{token.value ? "This token is not enough" : "Sign in to go on"}</h2>
          {token.value && <p>{parseMessage(failure.message).cause}</p>}
        </div>
        <SignIn onDone={retry} />
      </div>
    );
  }
  return (
    <div class="problem">
      <Mistake message={failure.message} remedy={failure.passing ? "Try again in a while." : ""} />
      {retry && failure.passing && <button onClick={retry}>Try again</button>}
    </div>
  );
}

export function Loaded<T>(props: { asked: Asked<T>; children: (answer: T) => ComponentChildren }) {
  const { answer, came, failure, loading, retry } = props.asked;
  // The filter itself says what is wrong with it.
  if (failure?.blamesFilter) {
    return (
      <div class="card notice aside">There is nothing to show until the filter is mended.</div>
    );
  }
  return (
    <>
      {failure && <Problem failure={failure} retry={retry} />}
      {failure && answer && <p class="caution">What follows is from {moment(came)}.</p>}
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
