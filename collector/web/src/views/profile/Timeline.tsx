/** The selection's weight over time, or that of the chosen function, split by a label if asked. */
import type { ComponentChildren } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { query } from "../../api/call";
import type { Series, Timeline as Answer } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Legend, StretchKey } from "../../charts/Legend";
import { useAnnotations } from "../../charts/Marks";
import { perHost } from "../../charts/perHost";
import { peakOf, type Chart, type Stretch } from "../../charts/plot";
import { absences, inOrder, lineOf, MAX_LINES, trimmed } from "../../charts/series";
import { TimeChart } from "../../charts/TimeChart";
import { Mistake } from "../../controls/Mistake";
import { Name } from "../../controls/Name";
import { WALL_CLOCK, type View } from "../../state/view";
import { bytes, count, percent } from "../../text/quantity";
import type { Range } from "../../text/time";
import { visible } from "../../text/visible";
import { hasLens, lensOf } from "./lens";

const HEIGHT = 104;
/** The events of SDKs and of OTLP whose time is spent off a CPU. */
const WAITS = /delay$|^off_cpu$|^lock/;

function titleOf({ unit, event, aggregation }: Answer): string {
  if (aggregation === "level") return unit === "samples" ? "Samples" : event;
  if (unit === "nanoseconds" && WAITS.test(event)) return "Threads waiting";
  if (unit === "nanoseconds") return event === WALL_CLOCK ? "Threads" : "CPU cores";
  return `${unit === "samples" ? "Samples" : event} per second`;
}

/** The share of a bucket from which missing samples are marked, as the audit warns of them. */
const LOSS_MARKED = 0.01;

/** Samples that were lost or dropped may be any series', so a dip there is not idle time. */
function stretchesOf(answer: Answer): (Stretch | null)[] {
  return absences(answer, answer.hosts).map((absence, i) => {
    const missing = (answer.lost[i] ?? 0) + (answer.dropped[i] ?? 0);
    const drawn = answer.series.reduce((sum, { values }) => sum + (values[i] ?? 0), 0);
    return absence ?? (missing > LOSS_MARKED * drawn ? "lossy" : null);
  });
}

/** A level is drawn as it is. An import covers no time, so it is spread over its bucket. */
function valuesOf(answer: Answer, series: Answer["series"][number]): Series {
  const values = series.function_totals ?? series.values;
  if (answer.aggregation === "level") return values;
  const scale = answer.unit === "nanoseconds" ? 1e-9 : 1;
  return (series.function_rates ?? series.rates).map((rate, i) => {
    const value = values[i];
    if (rate !== null) return scale * rate;
    return value === null ? null : (scale * value * 1e9) / answer.step_ns;
  });
}

function chartOf(answer: Answer): Chart {
  return {
    times: answer.times,
    step: answer.step_ns / 1e9,
    stacked: true,
    lines: inOrder(answer.series).map((series, i) => ({
      ...lineOf(series.labels, i, titleOf(answer)),
      values: valuesOf(answer, series),
    })),
    stretches: stretchesOf(answer),
    format: answer.unit === "bytes" ? bytes : count,
  };
}

interface Props {
  label: string;
  view: View;
  onSelect: (range: Range) => void;
  /** For timelines that share a scale: the least height of the axis, and this one's own peak. */
  ceiling?: number;
  onPeak?: (peak: number) => void;
  /** The host-seconds that the selection covers, to draw one host's part and not the sum. */
  hostSeconds?: number;
  children?: ComponentChildren;
}

export function Timeline({ label, view, onSelect, ceiling, onPeak, hostSeconds, children }: Props) {
  const { by, value, detail } = view;
  const frames = view.frames === "auto" ? "" : view.frames;
  // The timeline knows functions, not their lines.
  const chosen = detail === "functions" ? view.function : "";
  const call = query("timeline", view, {
    by,
    value,
    function: chosen,
    frames: chosen || hasLens(view) ? frames : "",
    ...lensOf(view),
    limit: String(MAX_LINES),
  });
  const { answer, failure, loading } = useAnswer<Answer>(call, refreshMs(view));
  const annotations = useAnnotations(view);
  const chart = useMemo(() => {
    const sum = answer && trimmed(chartOf(answer), answer);
    return sum && hostSeconds ? perHost(sum, answer, hostSeconds) : sum;
  }, [answer, hostSeconds]);
  useEffect(() => onPeak?.(chart ? peakOf(chart) : 0), [chart, onPeak]);
  const series = inOrder(answer?.series ?? []);
  const totals = series.map(({ function_total, total }) => function_total ?? total);
  const sum = totals.reduce((a, b) => a + b, 0);
  return (
    <div class="timeline" aria-busy={loading}>
      <div class="row heading">
        <h2>
          {answer ? visible(titleOf(answer)) : "Timeline"}
          {answer && hostSeconds ? " per host" : ""}
          {chosen && (
            <>
              {" "}
              in <Name text={chosen} />
            </>
          )}
        </h2>
        {chart && <StretchKey chart={chart} />}
        {children}
      </div>
      {chart ? (
        <TimeChart
          label={label}
          chart={chart}
          annotations={annotations}
          height={HEIGHT}
          ceiling={ceiling}
          action="zoom in"
          onSelect={onSelect}
        />
      ) : (
        <div style={{ minHeight: HEIGHT }}>{failure && <Mistake message={failure.message} />}</div>
      )}
      {by && answer && (
        <Legend
          view={view}
          entries={series.map(({ labels }, i) => ({
            ...lineOf(labels, i, "all"),
            labels,
            note: percent(totals[i] / sum),
          }))}
        />
      )}
    </div>
  );
}
