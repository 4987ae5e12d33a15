/** One capture as it runs: its progress, each host's state, and the way to its result. */
import { useMemo } from "preact/hooks";
import { ask } from "../../api/client";
import type { Capture, CaptureHost } from "../../api/types";
import { useAction } from "../../api/useAction";
import { Badge } from "../../controls/Badge";
import { Export } from "../../controls/Export";
import { Link } from "../../controls/Link";
import { Mistake } from "../../controls/Mistake";
import { Name } from "../../controls/Name";
import { Problem } from "../../controls/States";
import { collator, Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { parseMessage } from "../../text/messages";
import { term } from "../../text/selector";
import { moment, unixSeconds } from "../../text/time";
import { visible } from "../../text/visible";
import { durationOf, resultOf, tally, targetOf } from "./describe";

const COLUMNS: Column<CaptureHost>[] = [
  {
    key: "host",
    title: "Host",
    width: "minmax(140px, 1fr)",
    value: ({ host }) => host,
    cell: ({ host }) => <Name text={host} />,
  },
  {
    key: "state",
    title: "State",
    width: "104px",
    value: ({ state }) => ["failed", "pending", "running", "done"].indexOf(state),
    cell: ({ state }) => <Badge state={state} />,
  },
  {
    key: "reason",
    title: "Reason",
    width: "minmax(200px, 3fr)",
    value: ({ reason }) => reason,
    cell: ({ reason }) => reason && <Name text={parseMessage(reason).cause} />,
  },
];

export function Watch(props: { view: View; capture: Capture; onStop: () => void }) {
  const { view, capture } = props;
  const { request } = capture;
  const { run, busy, failure } = useAction();
  const path = `captures/${encodeURIComponent(capture.id)}`;
  const stop = () => run(() => ask({ method: "DELETE", path }).then(props.onStop));
  const [start, end] = [capture.created, capture.deadline].map((time) => unixSeconds(time));
  const running = capture.state === "running";
  const result = resultOf(view, capture);
  const hosts = useMemo(
    () => [...(capture.hosts ?? [])].sort((a, b) => collator.compare(a.host, b.host)),
    [capture],
  );
  // The table has room for the cause, but seldom for the remedy after it.
  const reason = hosts.find(({ state }) => state === "failed")?.reason;
  return (
    <section class="card watch" aria-label="Capture">
      <div class="row heading">
        <h2>
          <Name text={capture.name} /> <Badge state={capture.state} />
        </h2>
        {running && !capture.trigger && (
          <button disabled={busy} onClick={stop}>
            Stop
          </button>
        )}
        <Export parts={[{ title: "Capture", call: { path }, formats: ["json"] }]} />
        {(running || capture.data) && (
          <Link class="button primary" to={result}>
            Open {result.page}
          </Link>
        )}
      </div>
      <p class="aside">
        {request.mode === "count" ? "Counts" : "Samples"} <code>{visible(request.events)}</code> on{" "}
        {visible(targetOf(capture))} for {durationOf(capture)} from {moment(start)}:{" "}
        <b>{tally(capture)}</b>
      </p>
      {running && (
        <progress aria-label="Time elapsed" max={end - start} value={Date.now() / 1000 - start} />
      )}
      {capture.note && <Mistake message={capture.note} />}
      {reason && <Mistake message={reason} />}
      {failure && <Problem failure={failure} retry={stop} />}
      <Table
        label="Hosts of the capture"
        columns={COLUMNS}
        rows={hosts}
        sort={view.host_sort || "state"}
        onSort={(host_sort) => go({ host_sort })}
        maxRows={10}
        onChoose={({ agent }) => go({ ...result, match: term("agent", agent) })}
        empty="No host has taken this capture."
      />
    </section>
  );
}
