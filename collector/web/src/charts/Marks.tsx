/** Annotations, such as deploys, as lines across a chart. */
import { query } from "../api/call";
import type { Annotation } from "../api/types";
import { refreshMs, useAnswer } from "../api/useAnswer";
import type { View } from "../state/view";
import { moment, unixSeconds } from "../text/time";
import { visible } from "../text/visible";
import type { Chart } from "./plot";

const LEAST_REFRESH_MS = 10_000;
const MAX_LISTED = 5;

/** Versions are found in the samples of the default event, whichever one the page shows. */
export function useAnnotations(view: View): Annotation[] {
  const everyMs = refreshMs(view);
  const call = query("annotations", view, { event: "" });
  const asked = useAnswer<{ annotations: Annotation[] }>(
    call,
    everyMs && Math.max(everyMs, LEAST_REFRESH_MS),
  );
  return asked.answer?.annotations ?? [];
}

/** In buckets from the chart's start. */
const placeOf = ({ time }: Annotation, { times, step }: Chart) =>
  (unixSeconds(time) - times[0]) / step;

const describe = ({ text, automatic }: Annotation) =>
  (automatic ? "New version: " : "") + visible(text);

export function Marks({ chart, annotations }: { chart: Chart; annotations: Annotation[] }) {
  return (
    <>
      {annotations.map((annotation, index) => {
        const along = placeOf(annotation, chart) / chart.times.length;
        return (
          along >= 0 &&
          along < 1 && (
            <span
              key={index}
              class="annotation"
              role="img"
              aria-label={describe(annotation)}
              style={{ left: `${100 * along}%` }}
            />
          )
        );
      })}
    </>
  );
}

/** Those in a bucket or beside it, since a narrow one is hard to point at. */
export function MarkTexts(props: { chart: Chart; annotations: Annotation[]; bucket: number }) {
  const { chart, annotations, bucket } = props;
  const reach = 0.5 + chart.times.length / 200;
  const near = annotations.filter((each) => Math.abs(placeOf(each, chart) - bucket - 0.5) <= reach);
  return (
    <>
      {near.slice(0, MAX_LISTED).map((annotation, index) => (
        <div key={index}>
          <b>{moment(unixSeconds(annotation.time))}</b> {describe(annotation)}
        </div>
      ))}
      {near.length > MAX_LISTED && <div>and {near.length - MAX_LISTED} more</div>}
    </>
  );
}
