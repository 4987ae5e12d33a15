import { useState } from "preact/hooks";
import { refreshMs } from "../api/useAnswer";
import { Dialog } from "../controls/Dialog";
import { RangePicker } from "../controls/RangePicker";
import { SignIn } from "../controls/SignIn";
import { go } from "../state/location";
import { useSignal } from "../state/signal";
import { theme, toggleTheme } from "../state/theme";
import { setToken, token } from "../state/token";
import { formatView, PAGES, titleOf, turnTo, type View } from "../state/view";
import { helpIsOpen, SHORTCUTS, toggleLive } from "./shortcuts";

function Help() {
  return (
    <Dialog title="Keys" onClose={() => helpIsOpen.set(false)}>
      <dl class="keys">
        {SHORTCUTS.map(([keys, does]) => (
          <div key={does}>
            <dt>
              {keys.map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{does}</dd>
          </div>
        ))}
      </dl>
      <p class="aside">
        In a graph, a chart or a table, the arrow keys move and Enter chooses. Shift extends a
        chart's selection, and C shows a frame's callers and callees.
      </p>
    </Dialog>
  );
}

function Account() {
  const signedIn = useSignal(token) !== "";
  const [asking, setAsking] = useState(false);
  return (
    <>
      <button class="quiet" onClick={() => (signedIn ? setToken("") : setAsking(true))}>
        {signedIn ? "Sign out" : "Sign in"}
      </button>
      {asking && (
        <Dialog title="Sign in" onClose={() => setAsking(false)}>
          <SignIn onDone={() => setAsking(false)} />
        </Dialog>
      )}
    </>
  );
}

export function Header({ view }: { view: View }) {
  const dark = useSignal(theme) === "dark";
  const helping = useSignal(helpIsOpen);
  const live = view.live === "on";
  return (
    <header>
      <a class="brand" href="#">
        <img src="icon.svg" alt="" width={24} height={24} /> Tally
      </a>
      <nav>
        {PAGES.map((page) => (
          <a
            key={page}
            href={formatView(turnTo(view, page))}
            aria-current={page === view.page ? "page" : undefined}
          >
            {titleOf(page)}
          </a>
        ))}
      </nav>
      <div class="row tools">
        <RangePicker name="Time range" range={view} onChange={go} />
        <button
          class={refreshMs(view) ? "live beating" : "live"}
          title="Refresh while the range reaches the present"
          aria-pressed={live}
          onClick={() => toggleLive(view)}
        >
          {live ? "Live" : "Paused"}
        </button>
        <button
          class="quiet"
          aria-label={dark ? "Light theme" : "Dark theme"}
          title="Dark or light"
          onClick={toggleTheme}
        >
          ◐
        </button>
        <button class="quiet" aria-label="Keys" title="Keys" onClick={() => helpIsOpen.set(true)}>
          ?
        </button>
        <Account />
      </div>
      {helping && <Help />}
    </header>
  );
}
