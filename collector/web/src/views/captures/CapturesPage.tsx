import type { Capture, Captures } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { Badge } from "../../controls/Badge";
import { Link } from "../../controls/Link";
import { Loaded } from "../../controls/States";
import { Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { moment, unixSeconds } from "../../text/time";
import { visible } from "../../text/visible";
import { SelectionTrust } from "../../trust/SelectionTrust";
import { durationOf, resultOf, tally, targetOf } from "./describe";
import { NewCapture } from "./NewCapture";
import { Watch } from "./Watch";

const WATCH_MS = 1000;
const LIST_MS = 3000;

function named(key: string, title: string, value: (capture: Capture) => string): Column<Capture> {
  const width = "minmax(88px, 1fr)";
  return {
    key,
    title,
    width,
    value,
    cell: (capture) => (
      <span class="cut" title={visible(value(capture))}>
        {visible(value(capture))}
      </span>
    ),
  };
}

const COLUMNS: Column<Capture>[] = [
  {
    ...named("name", "Name", ({ name }) => name),
    width: "minmax(120px, 1.2fr)",
  },
  {
    key: "state",
    title: "State",
    width: "104px",
    value: ({ state }) => state,
    cell: ({ state }) => <Badge state={state} />,
  },
  named("events", "Events", ({ request }) => request.events),
  named("match", "On", targetOf),
  named("hosts", "Hosts", tally),
  named("duration", "Duration", durationOf),
  {
    key: "created",
    title: "Started",
    width: "132px",
    numeric: true,
    value: ({ created }) => unixSeconds(created),
    cell: ({ created }) => moment(unixSeconds(created)),
  },
];

function List({ view, list: { captures, next } }: { view: View; list: Captures }) {
  return (
    <section class="card">
      <div class="row heading">
        <h2>{view.before ? "Older captures" : "Recent captures"}</h2>
        {view.before && (
          <Link class="button" to={{ ...view, before: "" }}>
            Newest
          </Link>
        )}
        {next && (
          <Link class="button" to={{ ...view, before: next }}>
            Older
          </Link>
        )}
      </div>
      <Table
        label="Captures"
        columns={COLUMNS}
        rows={captures}
        sort={view.sort || "-created"}
        onSort={(sort) => go({ sort })}
        maxRows={12}
        onChoose={({ id }) => go({ id })}
        isChosen={({ id }) => id === view.id}
        empty="None yet. A capture measures more closely, for a while, beside the always-on one."
      />
    </section>
  );
}

export function CapturesPage({ view }: { view: View }) {
  const live = view.live === "on";
  const call = { path: "captures", parameters: { before: view.before } };
  const list = useAnswer<Captures>(call, live ? LIST_MS : null);
  const hasEnded = (id: string) =>
    list.answer?.captures.some((each) => each.id === id && each.state !== "running") ?? false;
  const watched = useAnswer<Capture>(
    view.id ? { path: `captures/${encodeURIComponent(view.id)}` } : null,
    live ? (hasEnded(view.id) ? LIST_MS : WATCH_MS) : null,
  );
  const refresh = () => {
    list.retry();
    watched.retry();
  };
  const onStart = (id: string) => {
    go({ id, before: "" });
    list.retry();
  };
  const audited = watched.answer ? { ...resultOf(view, watched.answer), trust: view.trust } : view;
  // The form is outside what is loaded, so that no failure takes away what was typed into it.
  return (
    <>
      <SelectionTrust view={audited} />
      <div class="captures">
        <NewCapture view={view} onStart={onStart} hasEnded={hasEnded} />
        <div class="stack">
          {view.id && !list.failure && (
            <Loaded asked={watched}>
              {(capture) => (
                <Watch key={capture.id} view={view} capture={capture} onStop={refresh} />
              )}
            </Loaded>
          )}
          <Loaded asked={list}>{(answer) => <List view={view} list={answer} />}</Loaded>
        </div>
      </div>
    </>
  );
}
