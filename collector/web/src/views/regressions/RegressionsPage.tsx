/** The functions of each service whose cost stepped up in the range, and stayed up. */
import { query } from "../../api/call";
import type { Regressions } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Export } from "../../controls/Export";
import { Link } from "../../controls/Link";
import { Search } from "../../controls/Search";
import { Loaded } from "../../controls/States";
import { Table } from "../../controls/Table";
import { go } from "../../state/location";
import { pausedAt, WALL_CLOCK, type View } from "../../state/view";
import { worded } from "../../text/messages";
import { plural } from "../../text/quantity";
import { matcher } from "../../text/search";
import { describeRange, widened } from "../../text/time";
import { visible } from "../../text/visible";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { Selection, useCatalogue } from "../Selection";
import { columnsOf, serviceOf } from "./columns";
import { diffOf } from "./diffOf";

interface Props {
  view: View;
  answer: Regressions;
}

/** The collector's groups are services here, since the page never asks for others. */
const messageOf = ({ scan }: Regressions) => worded(scan.message.replace(" groups ", " services "));

function TooLittle({ view, answer }: Props) {
  return (
    <div class="card notice">
      <h2>Too little data to look for regressions</h2>
      <p>{messageOf(answer)}.</p>
      <p class="aside">
        There may be some all the same. If the agents have only just started, come back later.
      </p>
      <Link class="button" to={{ ...view, ...widened(view, pausedAt(view)) }}>
        Widen the range
      </Link>
    </div>
  );
}

function Steps({ view, answer }: Props) {
  const { regressions, scan, truncated } = answer;
  const unit =
    answer.event === WALL_CLOCK ? "threads" : visible(answer.cost_unit ?? "events per second");
  const matches = matcher(view.search);
  const rows = regressions.filter(
    (row) => !matches || matches(row.function) || matches(serviceOf(row)),
  );
  return (
    <section class="card">
      <div class="row heading">
        <h2>
          {plural(regressions.length, "regression")}
          <span class="aside cut">functions whose cost stepped up and stayed up</span>
        </h2>
        <Search label="Search regressions" value={view.search} />
      </div>
      {truncated && (
        <p class="caution verdict">These are the largest. Filter on a service to see any others.</p>
      )}
      <Table
        label="Regressions"
        columns={columnsOf(view, unit)}
        rows={rows}
        sort={view.sort}
        onSort={(sort) => go({ sort })}
        maxRows={20}
        onChoose={(row) => go(diffOf(view, row))}
        empty={
          regressions.length
            ? "No regression matches the search."
            : "No function's cost stepped up and stayed up. A service that slowed evenly does not show here: use Compare."
        }
      />
      <p class="footing">
        Scanned {describeRange(scan)}. {messageOf(answer)}. Costs are {unit} over all of a service's
        hosts.
      </p>
    </section>
  );
}

function Findings({ view, answer }: Props) {
  if (answer.available) return <Nothing view={view} available={answer.available} />;
  const Body = answer.scan.enough ? Steps : TooLittle;
  return <Body view={view} answer={answer} />;
}

export function RegressionsPage({ view }: { view: View }) {
  const call = query("regressions", view);
  const asked = useAnswer<Regressions>(call, refreshMs(view));
  return (
    <>
      <Selection view={view} catalogue={useCatalogue(view)} sampled>
        <Export parts={[{ title: "Regressions", call, formats: ["json"] }]} />
      </Selection>
      <Loaded asked={asked}>
        {(answer) => (
          <>
            <TrustBar audit={answer.audit} view={view} />
            <Findings view={view} answer={answer} />
          </>
        )}
      </Loaded>
    </>
  );
}
