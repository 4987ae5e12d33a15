import { setToken } from "../state/token";
import { submitted } from "./form";

export function SignIn({ onDone }: { onDone?: () => void }) {
  const signIn = submitted(({ token }) => {
    setToken(token);
    onDone?.();
  });
  return (
    <form class="sign-in" onSubmit={signIn}>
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
        <button class="primary">Sign in</button>
      </div>
    </form>
  );
}
