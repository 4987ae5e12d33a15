/** A chart over time. A drag, a click, or the arrow keys and Enter select whole buckets. */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Annotation } from "../api/types";
import { useWidth } from "../controls/size";
import { Tooltip } from "../controls/Tooltip";
import { useSignal } from "../state/signal";
import { theme } from "../state/theme";
import { fixedRange, moment, type Range } from "../text/time";
import { visible } from "../text/visible";
import { Marks, MarkTexts } from "./Marks";
import { drawChart, PLOT_INSET, STRETCHES, type Chart } from "./plot";

interface Props {
  label: string;
  chart: Chart;
  annotations: Annotation[];
  height: number;
  /** The axis reaches at least this value. */
  ceiling?: number;
  /** What selecting does: "zoom in". */
  action: string;
  onSelect: (range: Range) => void;
}

function Readings({ chart, bucket }: { chart: Chart; bucket: number }) {
  const stretch = chart.stretches[bucket];
  return (
    <>
      <dl>
        {chart.lines.map(({ label, colour, values }) => (
          <div key={label}>
            <dt>
              <i class="swatch" style={{ background: `var(--${colour})` }} /> {visible(label)}
            </dt>
            <dd>{chart.format(values[bucket])}</dd>
          </div>
        ))}
      </dl>
      {stretch && <div class="caution">{STRETCHES[stretch]}</div>}
    </>
  );
}

export function TimeChart(props: Props) {
  const { label, chart, annotations, height, ceiling = 0, action, onSelect } = props;
  const { times, step } = chart;
  const frame = useRef<HTMLDivElement>(null);
  const surface = useRef<HTMLDivElement>(null);
  const width = useWidth(frame);
  const colours = useSignal(theme);
  const [cursor, setCursor] = useState<number | null>(null);
  const [anchor, setAnchor] = useState<number | null>(null);

  useLayoutEffect(() => {
    if (!frame.current || width === 0) return;
    const plot = drawChart(frame.current, chart, { width, height, ceiling });
    return () => plot.destroy();
  }, [chart, width, height, ceiling, colours]);

  const within = (bucket: number) => Math.max(0, Math.min(times.length - 1, bucket));
  const bucketAt = ({ x }: PointerEvent) => {
    const edge = surface.current?.getBoundingClientRect();
    return edge ? within(Math.floor(((x - edge.left) / edge.width) * times.length)) : 0;
  };
  const span = (bucket: number) => [bucket, anchor ?? bucket].map(within).sort((a, b) => a - b);
  const dismiss = () => {
    setCursor(null);
    setAnchor(null);
  };
  const select = (bucket: number) => {
    const [first, last] = span(bucket);
    dismiss();
    onSelect(fixedRange(times[first], times[last] + step));
  };
  const onPointerDown = (event: PointerEvent) => {
    if (event.button !== 0) return;
    surface.current?.setPointerCapture(event.pointerId);
    setAnchor(bucketAt(event));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move && !event.altKey) {
      setAnchor(event.shiftKey ? (anchor ?? cursor) : null);
      setCursor(within((cursor ?? times.length) + move));
    } else if (event.key === "Enter" && cursor !== null) select(cursor);
    else if (event.key === "Escape" && cursor !== null) dismiss();
    else return;
    event.preventDefault();
  };

  const [first, last] = span(cursor ?? 0);
  const edge = cursor === null ? null : surface.current?.getBoundingClientRect();
  const along = (bucket: number) => `${(100 * bucket) / times.length}%`;
  return (
    <div class="chart" style={{ height }}>
      <div ref={frame} />
      <div
        class="surface"
        ref={surface}
        style={{ inset: PLOT_INSET.map((side) => `${side}px`).join(" ") }}
        tabIndex={0}
        role="application"
        aria-label={label}
        aria-description={`Arrow keys move, Shift extends, and Enter selects, to ${action}.`}
        onPointerDown={onPointerDown}
        onPointerMove={(event) => setCursor(bucketAt(event))}
        onPointerUp={(event) => anchor !== null && select(bucketAt(event))}
        onPointerLeave={dismiss}
        onBlur={dismiss}
        onKeyDown={onKeyDown}
      >
        <Marks chart={chart} annotations={annotations} />
        {edge && <i style={{ left: along(first), width: along(last + 1 - first) }} />}
      </div>
      {edge && cursor !== null && (
        <Tooltip x={edge.left + (edge.width * (cursor + 0.5)) / times.length} y={edge.bottom - 24}>
          <b>
            {moment(times[first])} – {moment(times[last] + step, times[first])}
          </b>
          {first === last && <Readings chart={chart} bucket={first} />}
          <MarkTexts chart={chart} annotations={annotations} bucket={cursor} />
          <div class="hint">Drag to {action}</div>
        </Tooltip>
      )}
    </div>
  );
}
