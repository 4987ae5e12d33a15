/** What the chosen file costs each service that calls it. */
import { useState } from "preact/hooks";
import { query } from "../../api/call";
import type { Timeline } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { isSelectable } from "../../charts/series";
import { Meter } from "../../controls/Meter";
import { Name } from "../../controls/Name";
import { Loaded } from "../../controls/States";
import { Table, type Column } from "../../controls/Table";
import { go } from "../../state/location";
import { refiltered, type View } from "../../state/view";
import { amount, percent } from "../../text/quantity";
import { withTerm } from "../../text/selector";
import { lensOf } from "./lens";

const LABEL = "service_name";
/** The collector adds up the rest as [other]. */
const MAX_SERVICES = "200";

interface Caller {
  name: string;
  cost: number;
  /** Of the file's cost, and of the service's own. */
  ofFile: number;
  ofService: number;
}

function callersOf({ series }: Timeline): Caller[] {
  const all = series.reduce((sum, row) => sum + (row.function_total ?? 0), 0);
  return series
    .map(({ labels, total, function_total: cost = 0 }) => ({
      name: labels[LABEL],
      cost,
      ofFile: cost / all,
      ofService: cost / total,
    }))
    .filter(({ cost }) => cost > 0);
}

function columnsOf(unit: string | null): Column<Caller>[] {
  const share = (key: "ofFile" | "ofService", title: string, hint: string): Column<Caller> => ({
    key,
    title,
    hint,
    width: "140px",
    numeric: true,
    value: (row) => row[key],
    cell: (row) => <Meter share={row[key]}>{percent(row[key])}</Meter>,
  });
  return [
    {
      key: "name",
      title: "Service",
      width: "minmax(150px, 1fr)",
      value: ({ name }) => name,
      cell: ({ name }) => (name ? <Name text={name} /> : <span class="aside">In no service</span>),
    },
    {
      key: "cost",
      title: "Cost",
      hint: "In the file and all that it calls",
      width: "116px",
      numeric: true,
      value: ({ cost }) => cost,
      cell: ({ cost }) => amount(cost, unit),
    },
    share("ofFile", "Of the file", "This service's part of what the file costs"),
    share("ofService", "Of the service", "The file's part of this service's selected stacks"),
  ];
}

export function CallingServices({ view }: { view: View }) {
  const [sort, setSort] = useState("-cost");
  const call = query("timeline", view, {
    ...lensOf(view),
    function: view.function,
    value: view.value,
    frames: view.frames === "auto" ? "" : view.frames,
    by: LABEL,
    step: "0",
    limit: MAX_SERVICES,
  });
  const asked = useAnswer<Timeline>(call, refreshMs(view));
  const choose = ({ name }: Caller) =>
    isSelectable({ name }) && go(refiltered(view, withTerm(view.match, LABEL, name)));
  return (
    <section class="card">
      <div class="row heading">
        <h2>
          Services that call <Name text={view.function} />
        </h2>
      </div>
      <Loaded asked={asked}>
        {(answer) => (
          <Table
            label="Calling services"
            columns={columnsOf(answer.unit)}
            rows={callersOf(answer)}
            sort={sort}
            onSort={setSort}
            maxRows={6}
            onChoose={choose}
            empty="No service in this selection calls it."
          />
        )}
      </Loaded>
    </section>
  );
}
