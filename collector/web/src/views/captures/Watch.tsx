/** One capture as it runs: its progress, each host's state, and the way to its result. */
import { useMemo, useState } from "preact/hooks";
import { ask, Failure } from "../../api/client";
import type { Capture, CaptureHost } from "../../api/types";
import { Badge } from "../../controls/Badge";
import { Export } from "../../controls/Export";
import { Link } from "../../controls/Link";
import { Name } from "../../controls/Name";
import { Problem } from "../../controls/States";
import { collator, Table, type Column } from "../../controls/Table";
import { amend, go } from "../../state/location";
import { turnTo, type View } from "../../state/view";
import { whole } from "../../text/quantity";
import { term } from "../../text/selector";
import { moment, unixSeconds } from "../../text/time";
import { visible } from "../../text/visible";

const oneLine = (reason: string) => reason.replace(/\n\s*/g, "; ");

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
    cell: ({ reason }) => reason && <Name text={oneLine(reason)} />,
  },
];

/** The page and the selection that show what a capture gathered. */
export function resultOf(view: View, { name, event, from, to, request }: Capture): View {
  const page = request.mode === "count" ? "counters" : "profile";
  return turnTo(view, page, { capture: name, event: event ?? "", from, to, match: "" });
}

export function tally({ counts }: Capture): string {
  const present = Object.entries(counts).filter(([, count]) => count > 0);
  return present.map(([state, count]) => `${whole(count)} ${state}`).join(", ") || "no hosts";
}

export function Watch(props: { view: View; capture: Capture; onStop: () => void }) {
  const { view, capture } = props;
  const { request } = capture;
  const [failure, setFailure] = useState<Failure | null>(null);
  const path = `captures/${encodeURIComponent(capture.id)}`;
  const stop = () => {
    setFailure(null);
    ask({ method: "DELETE", path }).then(props.onStop, (error: unknown) =>
      setFailure(Failure.from(error)),
    );
  };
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
        {running && <button onClick={stop}>Stop</button>}
        <Export call={{ path }} />
        {capture.state !== "failed" && (
          <Link class="button primary" to={result}>
            Open {result.page}
          </Link>
        )}
      </div>
      <p class="aside">
        {request.mode === "count" ? "Counts" : "Samples"} <code>{visible(request.events)}</code> on{" "}
        {request.match ? <code>{visible(request.match)}</code> : "every host"} for{" "}
        {request.duration} from {moment(start)}: <b>{tally(capture)}</b>
      </p>
      {running && (
        <progress aria-label="Time elapsed" max={end - start} value={Date.now() / 1000 - start} />
      )}
      {capture.note && <p class="caution">{visible(capture.note)}</p>}
      {reason && <p class="caution">{visible(oneLine(reason))}</p>}
      {failure && <Problem failure={failure} retry={stop} />}
      <Table
        label="Hosts of the capture"
        columns={COLUMNS}
        rows={hosts}
        sort={view.sort || "state"}
        onSort={(sort) => amend({ sort })}
        maxRows={10}
        onChoose={({ agent }) => go({ ...result, match: term("agent", agent) })}
        empty="No host has taken this capture."
      />
    </section>
  );
}
