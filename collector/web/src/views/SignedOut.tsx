import { tryToken } from "../api/client";
import { useAction } from "../api/useAction";
import { Mistake } from "../controls/Mistake";
import { SignIn } from "../controls/SignIn";
import { signIn } from "../state/token";

/** In place of every view after signing out, so that no answer is left on the page. */
export function SignedOut() {
  const { run, failure } = useAction();
  return (
    <div class="card notice">
      <h2>You have signed out</h2>
      <SignIn />
      <button class="quiet" onClick={() => run(() => tryToken("").then(() => signIn("")))}>
        Go on without a token
      </button>
      {failure && <Mistake message={failure.message} />}
    </div>
  );
}
