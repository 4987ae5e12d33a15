import { useMemo } from "preact/hooks";
import { query, withParameters } from "../../api/call";
import type { Counters } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Legend, StretchKey } from "../../charts/Legend";
import { MAX_LINES } from "../../charts/series";
import { TimeChart } from "../../charts/TimeChart";
import { plain, Select } from "../../controls/Choice";
import { Export } from "../../controls/Export";
import { Loaded } from "../../controls/States";
import { go } from "../../state/location";
import { turnTo, type View } from "../../state/view";
import type { Range } from "../../text/time";
import { visible } from "../../text/visible";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { Selection, useCatalogue } from "../Selection";
import { Outliers } from "./Outliers";
import { panelsOf } from "./panels";

function Charts({ view, counters }: { view: View; counters: Counters }) {
  const panels = useMemo(() => panelsOf(counters), [counters]);
  const { events, scope } = counters.audit;
  const absent = events.filter(({ state }) => state === "not_supported").map(({ event }) => event);
  const sampled = events.filter(({ ledger }) => ledger).map(({ event }) => event);
  // A spike opens the profile of its own event where that was sampled.
  const open = (title: string, range: Range) => {
    const event = [title, view.event].find((name) => sampled.includes(name)) ?? sampled.at(0);
    go(event ? turnTo(view, "profile", { ...range, event }) : range);
  };
  if (panels.length + absent.length === 0) {
    return <Nothing view={view} available={counters.available} />;
  }
  return (
    <>
      {scope?.filtered && (
        <p class="caution">
          Counters are read for a whole host, so the filter's terms on processes do not narrow them.
        </p>
      )}
      {counters.outliers.length > 0 && <Outliers view={view} counters={counters} />}
      <div class="halves">
        {panels.map(({ title, unit, chart, labels }) => (
          <section class="card" key={title} aria-label={`${visible(title)} chart`}>
            <div class="row heading">
              <h2>
                {visible(title)} <span class="aside cut">{unit}</span>
              </h2>
              <StretchKey chart={chart} />
            </div>
            <TimeChart
              label={visible(title)}
              chart={chart}
              height={170}
              action={sampled.length ? "open its profile" : "zoom in"}
              onSelect={(range) => open(title, range)}
            />
            {view.by && (
              <Legend
                view={view}
                entries={chart.lines.map((line, i) => ({ ...line, labels: labels[i] }))}
              />
            )}
          </section>
        ))}
      </div>
      {absent.length > 0 && (
        <p class="aside">
          Not supported on these hosts, so unknown rather than zero: {visible(absent.join(", "))}.
          Run <code>tally-agent doctor</code> on one to see why.
        </p>
      )}
    </>
  );
}

export function CountersPage({ view }: { view: View }) {
  const call = query("counters", view, { event: "*", by: view.by });
  const largest = withParameters(call, { limit: String(MAX_LINES) });
  const asked = useAnswer<Counters>(largest, refreshMs(view));
  const catalogue = useCatalogue(view);
  // Most counters belong to a whole host, and none is read for each CPU.
  const hasLabelSets = asked.answer?.series.some(({ by_label_set }) => by_label_set);
  const unusable = hasLabelSets ? ["cpu"] : catalogue.sample_labels;
  const labels = catalogue.labels.filter((label) => !unusable.includes(label));
  return (
    <>
      <Selection view={view} catalogue={catalogue}>
        <Select
          label="Split by"
          value={view.by}
          options={[["", "nothing"], ...plain(labels)]}
          onChange={(by) => go({ by })}
        />
        <Export call={call} formats={["csv", "json"]} />
      </Selection>
      <Loaded asked={asked}>
        {(counters) => (
          <>
            <TrustBar audit={counters.audit} view={view} />
            <Charts view={view} counters={counters} />
          </>
        )}
      </Loaded>
    </>
  );
}
