/**
 * The dashboard. The URL holds the view (state/), a page turns it into calls (views/, api/), and
 * the answers are drawn by flame/, charts/, trust/ and controls/.
 */
import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/layout.css";
import "./styles/controls.css";
import "./styles/data.css";
import "./styles/trust.css";

import { render, type FunctionComponent } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { Header } from "./shell/Header";
import { OpenedFile } from "./shell/OpenedFile";
import { onShortcut } from "./shell/shortcuts";
import { currentView } from "./state/location";
import { useSignal } from "./state/signal";
import { token } from "./state/token";
import { titleOf, type Page, type View } from "./state/view";
import { CapturesPage } from "./views/captures/CapturesPage";
import { ComparePage } from "./views/compare/ComparePage";
import { CountersPage } from "./views/counters/CountersPage";
import { FleetPage } from "./views/fleet/FleetPage";
import { ProfilePage } from "./views/profile/ProfilePage";
import { RegressionsPage } from "./views/regressions/RegressionsPage";
import { ServicesPage } from "./views/services/ServicesPage";
import { SignedOut } from "./views/SignedOut";

const BODIES: Record<Page, FunctionComponent<{ view: View }>> = {
  profile: ProfilePage,
  compare: ComparePage,
  counters: CountersPage,
  fleet: FleetPage,
  captures: CapturesPage,
  services: ServicesPage,
  regressions: RegressionsPage,
};

function Main({ view }: { view: View }) {
  const [error] = useErrorBoundary(reportError) as [unknown, unknown];
  const Body = BODIES[view.page];
  if (!error) return <Body view={view} />;
  return (
    <div class="card notice" role="alert">
      <h2>This page could not be drawn</h2>
      <p>If the collector was upgraded while it was open, reloading it will help.</p>
      <code>{error instanceof Error && error.message}</code>
    </div>
  );
}

function App() {
  const view = useSignal(currentView);
  const signedOut = useSignal(token) === null;
  useEffect(() => {
    document.title = `${titleOf(view.page)} · Tally`;
  }, [view.page]);
  return (
    <>
      <Header view={view} />
      <main class="stack">
        {!signedOut && <OpenedFile />}
        {signedOut ? <SignedOut /> : <Main key={view.page} view={view} />}
      </main>
    </>
  );
}

addEventListener("keydown", onShortcut);
render(<App />, document.body);
