import { useMemo } from "preact/hooks";
import { query } from "../../api/call";
import type { Host, Hosts } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Export } from "../../controls/Export";
import { Link } from "../../controls/Link";
import { Search } from "../../controls/Search";
import { Loaded } from "../../controls/States";
import { collator, Table } from "../../controls/Table";
import { go } from "../../state/location";
import { DEFAULT_EVENT, pausedAt, turnTo, type View } from "../../state/view";
import { plural, whole } from "../../text/quantity";
import { matcher } from "../../text/search";
import { withTerm } from "../../text/selector";
import { fixedRange, lengthOf, unixSeconds } from "../../text/time";
import { SelectionTrust } from "../../trust/SelectionTrust";
import { FirstAgent } from "../FirstAgent";
import { Selection, useCatalogue } from "../Selection";
import { columnsAt, concern, labelsOf } from "./columns";

const GROUPS: [key: string, title: string, holds: (host: Host) => boolean][] = [
  ["", "Hosts", () => true],
  ["live", "Live", ({ state }) => state === "live"],
  ["silent", "Silent", ({ state }) => state === "silent"],
  ["stopped", "Stopped", ({ state }) => state === "stopped"],
  ["degraded", "Degraded", ({ verdict }) => verdict === "degraded"],
  ["suspect", "Suspect", ({ verdict }) => verdict === "suspect"],
];

/** A host's own capture and event. If it has no data in the range, the range ends at its last. */
function dataOf(view: View, host: Host): View {
  const end = host.last_data && !host.coverage ? Math.ceil(unixSeconds(host.last_data)) + 1 : null;
  return turnTo(view, host.sampled_event ? "profile" : "counters", {
    ...(end && fixedRange(end - lengthOf(view, pausedAt(view)), end)),
    match: host.namesake
      ? withTerm(view.match, "agent", host.id)
      : withTerm(view.match, "host", host.host),
    capture: host.capture ?? view.capture,
    event: host.sampled_event === DEFAULT_EVENT ? "" : (host.sampled_event ?? ""),
  });
}

function Fleet({ view, fleet: { hosts, count, now } }: { view: View; fleet: Hosts }) {
  const columns = useMemo(() => columnsAt(unixSeconds(now)), [now]);
  const sizes = useMemo(() => GROUPS.map(([, , holds]) => hosts.filter(holds).length), [hosts]);
  // Until a column is chosen, the hosts that need a look come first.
  const ranked = useMemo(
    () => [...hosts].sort((a, b) => concern(b) - concern(a) || collator.compare(a.host, b.host)),
    [hosts],
  );
  const rows = useMemo(() => {
    const [, , holds] = GROUPS.find(([key]) => key === view.show) ?? GROUPS[0];
    const matches = matcher(view.search);
    return ranked.filter(
      (host) => holds(host) && (!matches || matches(host.host) || matches(labelsOf(host))),
    );
  }, [ranked, view.show, view.search]);
  return (
    <>
      <div class="tiles" role="group" aria-label="Show">
        {GROUPS.map(([show, title], i) => (
          <button
            key={show}
            class="card"
            aria-pressed={show === view.show}
            onClick={() => go({ show })}
          >
            <b>{whole(sizes[i])}</b> {title}
          </button>
        ))}
      </div>
      <section class="card">
        <div class="row heading">
          <h2>{plural(rows.length, "host")}</h2>
          {count > hosts.length && (
            <span class="caution">
              Only {whole(hosts.length)} of {whole(count)} are listed. Narrow the filter.
            </span>
          )}
          <Link class="button" to={turnTo(view, "services")}>
            See each service
          </Link>
          <Search label="Search hosts" value={view.search} />
        </div>
        <Table
          label="Hosts"
          columns={columns}
          rows={rows}
          sort={view.sort}
          onSort={(sort) => go({ sort })}
          maxRows={20}
          onChoose={(host) => go(dataOf(view, host))}
          empty="No host matches. Clear the filter or the search."
        />
      </section>
    </>
  );
}

export function FleetPage({ view }: { view: View }) {
  // Left to itself the route judges each host by the capture that it has, so none goes unlisted.
  const capture = view.capture === "default" ? "" : view.capture;
  const call = query("hosts", view, { capture, event: "*" });
  const asked = useAnswer<Hosts>(call, refreshMs(view));
  return (
    <>
      <Selection view={view} catalogue={useCatalogue(view)}>
        <Export parts={[{ title: "Hosts", call, formats: ["json"] }]} />
      </Selection>
      <Loaded asked={asked}>
        {(fleet) => (
          <>
            <SelectionTrust view={view} />
            {fleet.count > 0 || view.match ? <Fleet view={view} fleet={fleet} /> : <FirstAgent />}
          </>
        )}
      </Loaded>
    </>
  );
}
