import { useState } from "preact/hooks";
import { staleSince } from "../api/staleness";
import { refreshMs } from "../api/useAnswer";
import { Dialog } from "../controls/Dialog";
import { RangePicker } from "../controls/RangePicker";
import { SignIn } from "../controls/SignIn";
import { go } from "../state/location";
import { useSignal } from "../state/signal";
import { theme, toggleTheme } from "../state/theme";
import { signOut, token } from "../state/token";
import { formatView, PAGES, pausedAt, tabOf, titleOf, type View } from "../state/view";
import { moment } from "../text/time";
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
  const signedIn = Boolean(useSignal(token));
  const [asking, setAsking] = useState(false);
  return (
    <>
      <button class="quiet" onClick={() => (signedIn ? signOut() : setAsking(true))}>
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

function Freshness({ view }: { view: View }) {
  const since = useSignal(staleSince);
  const live = view.live === "on";
  const state = since !== null ? "stale" : refreshMs(view) ? "beating" : "";
  return (
    <button
      class={`live ${state}`}
      title={
        since === null
          ? "Refresh while the range reaches the present"
          : "An answer from the collector is overdue"
      }
      aria-pressed={live}
      aria-live="polite"
      onClick={() => toggleLive(view)}
    >
      {since !== null ? `Stale since ${moment(since)}` : live ? "Live" : "Paused"}
    </button>
  );
}

export function Header({ view }: { view: View }) {
  const dark = useSignal(theme) === "dark";
  const helping = useSignal(helpIsOpen);
  return (
    <header>
      <a class="brand" href="#">
        <img src="icon.svg" alt="" width={24} height={24} /> Tally
      </a>
      <nav>
        {PAGES.map((page) => (
          <a
            key={page}
            href={formatView(tabOf(view, page))}
            aria-current={page === view.page ? "page" : undefined}
          >
            {titleOf(page)}
          </a>
        ))}
      </nav>
      <div class="row tools">
        <RangePicker name="Time range" range={view} pausedAt={pausedAt(view)} onChange={go} />
        <Freshness view={view} />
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
