import { tryToken } from "../api/client";
import { useAction } from "../api/useAction";
import { signIn } from "../state/token";
import { submitted } from "./form";
import { Mistake } from "./Mistake";

/** A token is tried before it is kept, so a mistyped one costs neither the page nor the old token. */
export function SignIn({ onDone }: { onDone?: () => void }) {
  const { run, busy, failure } = useAction();
  const submit = submitted(({ token }) =>
    run(async () => {
      await tryToken(token);
      signIn(token);
      onDone?.();
    }),
  );
  return (
    <form class="sign-in" onSubmit={submit}>
      <p class="aside">
        The read token shows everything. Starting or stopping a capture takes the admin token: the
        collector's <code>--token-file</code>, or the one it made in its data folder. This tab keeps
        the token until it closes.
      </p>
      <div class="row">
        <input
          name="token"
          type="password"
          autocomplete="off"
          aria-label="Token"
          placeholder="Token"
          pattern="\s*[!-~]+\s*"
          title="A token is printable ASCII with no spaces"
          required
        />
        <button class="primary" disabled={busy}>
          Sign in
        </button>
      </div>
      {failure && <Mistake message={failure.message} />}
    </form>
  );
}
