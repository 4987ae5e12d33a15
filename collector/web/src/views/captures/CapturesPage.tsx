import { useState } from "preact/hooks";
import type { Capture } from "../../api/types";
import { useAnswer } from "../../api/useAnswer";
import { Badge } from "../../controls/Badge";
import { Name } from "../../controls/Name";
import { Loaded } from "../../controls/States";
import { Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { moment, unixSeconds } from "../../text/time";
import { SelectionTrust } from "../../trust/SelectionTrust";
import { NewCapture } from "./NewCapture";
import { resultOf, tally, Watch } from "./Watch";

const WATCH_MS = 1000;
const LIST_MS = 3000;

function named(key: string, title: string, value: (capture: Capture) => string): Column<Capture> {
  const width = "minmax(130px, 1fr)";
  return { key, title, width, value, cell: (capture) => <Name text={value(capture)} /> };
}

const COLUMNS: Column<Capture>[] = [
  { ...named("name", "Name", ({ name }) => name), width: "minmax(230px, 1fr)" },
  {
    key: "state",
    title: "State",
    width: "104px",
    value: ({ state }) => state,
    cell: ({ state }) => <Badge state={state} />,
  },
  named("events", "Events", ({ request }) => request.events),
  named("match", "Filter", ({ request }) => request.match ?? ""),
  { key: "hosts", title: "Hosts", width: "minmax(130px, 1fr)", value: tally, cell: tally },
  {
    key: "created",
    title: "Started",
    width: "132px",
    numeric: true,
    value: ({ created }) => unixSeconds(created),
    cell: ({ created }) => moment(unixSeconds(created)),
  },
];

export function CapturesPage({ view }: { view: View }) {
  const live = view.live === "on";
  const [sort, setSort] = useState("-created");
  const list = useAnswer<{ captures: Capture[] }>({ path: "captures" }, live ? LIST_MS : null);
  const listed = list.answer?.captures.find(({ id }) => id === view.id);
  const watched = useAnswer<Capture>(
    view.id ? { path: `captures/${encodeURIComponent(view.id)}` } : null,
    live && (listed?.state ?? "running") === "running" ? WATCH_MS : live ? LIST_MS : null,
  );
  const refresh = () => {
    list.retry();
    watched.retry();
  };
  const audited = watched.answer ? { ...resultOf(view, watched.answer), trust: view.trust } : view;
  return (
    <Loaded asked={list}>
      {({ captures }) => (
        <>
          <SelectionTrust view={audited} />
          <div class="captures">
            <NewCapture
              view={view}
              onStart={(id) => {
                go({ id });
                list.retry();
              }}
            />
            <div class="stack">
              {view.id && (
                <Loaded asked={watched}>
                  {(capture) => <Watch view={view} capture={capture} onStop={refresh} />}
                </Loaded>
              )}
              <section class="card">
                <div class="row heading">
                  <h2>Recent captures</h2>
                </div>
                <Table
                  label="Captures"
                  columns={COLUMNS}
                  rows={captures}
                  sort={sort}
                  onSort={setSort}
                  maxRows={12}
                  onChoose={({ id }) => go({ id })}
                  isChosen={({ id }) => id === view.id}
                  empty="None yet. A capture measures more closely, for a while, beside the always-on one."
                />
              </section>
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}
