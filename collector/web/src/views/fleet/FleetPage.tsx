import { useMemo } from "preact/hooks";
import { query } from "../../api/call";
import type { Host, Hosts } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Export } from "../../controls/Export";
import { Search } from "../../controls/Search";
import { Loaded } from "../../controls/States";
import { collator, Table } from "../../controls/Table";
import { amend, go } from "../../state/location";
import { turnTo, type View } from "../../state/view";
import { plural, whole } from "../../text/quantity";
import { matcher } from "../../text/search";
import { withTerm } from "../../text/selector";
import { unixSeconds } from "../../text/time";
import { SelectionTrust } from "../../trust/SelectionTrust";
import { FirstAgent } from "../Nothing";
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
  const open = ({ id, host, namesake }: Host) => {
    const match = namesake ? withTerm(view.match, "agent", id) : withTerm(view.match, "host", host);
    go(turnTo(view, "profile", { match }));
  };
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
          <Search label="Search hosts" value={view.search} />
        </div>
        <Table
          label="Hosts"
          columns={columns}
          rows={rows}
          sort={view.sort}
          onSort={(sort) => amend({ sort })}
          maxRows={20}
          onChoose={open}
          empty="No host matches. Clear the filter or the search."
        />
      </section>
    </>
  );
}

export function FleetPage({ view }: { view: View }) {
  // Left to itself the route judges each host by the capture that it has, so none goes unlisted.
  const call = query("hosts", view, { capture: view.capture === "default" ? "" : view.capture });
  const asked = useAnswer<Hosts>(call, refreshMs(view));
  return (
    <>
      <Selection view={view} catalogue={useCatalogue(view)}>
        <Export call={call} />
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
