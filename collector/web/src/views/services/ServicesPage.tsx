import { useMemo } from "preact/hooks";
import { query } from "../../api/call";
import type { Counters } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Export } from "../../controls/Export";
import { Search } from "../../controls/Search";
import { Loaded } from "../../controls/States";
import { Table } from "../../controls/Table";
import { go } from "../../state/location";
import { turnTo, type View } from "../../state/view";
import { plural } from "../../text/quantity";
import { matcher } from "../../text/search";
import { withTerm } from "../../text/selector";
import { lengthOf } from "../../text/time";
import { TrustBar } from "../../trust/TrustBar";
import { charted, Selection, useCatalogue } from "../Selection";
import { COLUMNS } from "./columns";
import { SERVICE_EVENTS, SERVICE_LABEL, servicesOf, type Service } from "./services";

const MOST_SERVICES = 500;
const TREND_POINTS = 30;

function profileOf(view: View, { name, isRest }: Service): View {
  const match = name && !isRest ? withTerm(view.match, SERVICE_LABEL, name) : view.match;
  return turnTo(view, "profile", { match, event: "" });
}

function Services({ view, counters }: { view: View; counters: Counters }) {
  const services = useMemo(() => servicesOf(counters), [counters]);
  const matches = matcher(view.search);
  const rows = matches ? services.filter(({ name }) => matches(name)) : services;
  return (
    <section class="card">
      <div class="row heading">
        <h2>
          {plural(rows.filter(({ name, isRest }) => name && !isRest).length, "service")}{" "}
          <span class="aside">those held back most come first</span>
        </h2>
        <Search label="Search services" value={view.search} />
      </div>
      <Table
        label="Services"
        columns={COLUMNS}
        rows={rows}
        sort={view.sort}
        onSort={(sort) => go({ sort })}
        maxRows={20}
        onChoose={(service) => go(profileOf(view, service))}
        empty="No service has accounts here. The default capture reads them where it profiles a whole host."
      />
    </section>
  );
}

/** Whole minutes where the range is long enough, since the store keeps those summed. */
function stepOf(view: View): string {
  const seconds = lengthOf(view) / TREND_POINTS;
  return seconds >= 30 ? `${Math.ceil(seconds / 60)}m` : "";
}

export function ServicesPage({ view }: { view: View }) {
  const catalogue = useCatalogue(view);
  const timed = charted(view, catalogue);
  const lines = { by: SERVICE_LABEL, limit: String(MOST_SERVICES), step: stepOf(timed) };
  const call = query("counters", timed, { event: SERVICE_EVENTS, ...lines });
  const asked = useAnswer<Counters>(call, refreshMs(view));
  return (
    <>
      <Selection view={view} catalogue={catalogue}>
        <Export parts={[{ title: "Services", call, formats: ["csv", "json"] }]} />
      </Selection>
      <Loaded asked={asked}>
        {(counters) => (
          <>
            <TrustBar audit={counters.audit} view={view} />
            <Services view={view} counters={counters} />
          </>
        )}
      </Loaded>
    </>
  );
}
