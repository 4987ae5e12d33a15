import { useMemo } from "preact/hooks";
import { query } from "../../api/call";
import type { Counters } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Legend, StretchKey } from "../../charts/Legend";
import { useAnnotations } from "../../charts/Marks";
import { MAX_LINES } from "../../charts/series";
import { TimeChart } from "../../charts/TimeChart";
import { plain, Select } from "../../controls/Choice";
import { evidenceOf, Export } from "../../controls/Export";
import { Loaded } from "../../controls/States";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { withLabels } from "../../text/selector";
import type { Range } from "../../text/time";
import { visible } from "../../text/visible";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { charted, Selection, useCatalogue } from "../Selection";
import { Outliers } from "./Outliers";
import { panelsOf, type Panel } from "./panels";
import { profileOf, sampledEvents, spikingLine } from "./spike";

function Charts({ view, counters }: { view: View; counters: Counters }) {
  const panels = useMemo(() => panelsOf(counters), [counters]);
  const { events, scope } = counters.audit;
  const annotations = useAnnotations(view);
  const absent = events.filter(({ state }) => state === "not_supported").map(({ event }) => event);
  const open = ({ name, chart, labels }: Panel, range: Range) => {
    const line = view.by ? spikingLine(chart, range) : null;
    const match = line === null ? view.match : withLabels(view.match, labels[line]);
    go(profileOf({ ...view, ...range, match }, counters, name));
  };
  if (panels.length + absent.length === 0) {
    return <Nothing view={view} available={counters.available} />;
  }
  return (
    <>
      {scope?.filtered && (
        <p class="caution">
          Most counters are read for a whole host, so the filter's terms on processes do not narrow
          them. A cgroup's labels narrow those that are kept for each cgroup.
        </p>
      )}
      {counters.outliers.length > 0 && <Outliers view={view} counters={counters} />}
      <div class="halves">
        {panels.map(({ title, unit, chart, labels }, index) => (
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
              annotations={annotations}
              height={170}
              action={sampledEvents(counters).length ? "open its profile" : "zoom in"}
              onSelect={(range) => open(panels[index], range)}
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
  const catalogue = useCatalogue(view);
  const lines = { event: "*", by: view.by, rank: "peak", limit: String(MAX_LINES) };
  const call = query("counters", charted(view, catalogue), lines);
  const asked = useAnswer<Counters>(call, refreshMs(view));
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
        <Export parts={[{ title: "Counters", call, formats: ["csv", "json"] }, evidenceOf(view)]} />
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
