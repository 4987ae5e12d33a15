/** Draws bucketed series with uPlot: steps that stop at gaps, over marked stretches. */
import uPlot from "uplot";
import type { Series } from "../api/types";
import { themeValue } from "../state/theme";

export const STRETCHES = {
  missing: "No data",
  partial: "Fewer hosts reported",
  scaled: "Scaled estimate",
  lossy: "Samples lost or dropped",
};
export type Stretch = keyof typeof STRETCHES;

/** Around the plotted area, in pixels: top, right, bottom and left. The last two hold the axes. */
export const PLOT_INSET = [8, 28, 22, 52];

export interface Line {
  label: string;
  /** The name of a style sheet variable. */
  colour: string;
  values: Series;
}

export interface Chart {
  /** The start of each bucket, and their length, in seconds. */
  times: number[];
  step: number;
  lines: Line[];
  stacked: boolean;
  /** For each bucket. */
  stretches: (Stretch | null)[];
  format: (value: number | null) => string;
}

/** Each line on top of those before it. The tallest comes first, so that the others cover it. */
function stack(lines: Line[]): Line[] {
  const sums: number[] = [];
  const raised = lines.map((line) => ({
    ...line,
    values: line.values.map((value, i) => value && (sums[i] = (sums[i] || 0) + value)),
  }));
  return raised.reverse();
}

const drawnLines = ({ stacked, lines }: Chart) => (stacked ? stack(lines) : lines);

export function peakOf(chart: Chart): number {
  return Math.max(0, ...drawnLines(chart).flatMap(({ values }) => values.map(Number)));
}

/** A value holds for its whole bucket, so a lone one between gaps still shows. */
function steps({ times, step }: Chart, values: Series): uPlot.Series.PathBuilder {
  return (plot) => {
    const [stroke, fill] = [new Path2D(), new Path2D()];
    const x = (time: number) => Math.round(plot.valToPos(time, "x", true));
    values.forEach((value, i) => {
      if (value === null) return;
      const [left, right, y] = [x(times[i]), x(times[i] + step), plot.valToPos(value, "y", true)];
      if (i > 0 && values[i - 1] !== null) stroke.lineTo(left, y);
      else stroke.moveTo(left, y);
      stroke.lineTo(right, y);
      fill.rect(left, y, right - left, plot.valToPos(0, "y", true) - y);
    });
    return { stroke, fill };
  };
}

function markStretches({ ctx: context, bbox }: uPlot, { stretches }: Chart): void {
  const width = bbox.width / stretches.length;
  for (const kind of Object.keys(STRETCHES)) {
    const area = new Path2D();
    stretches.forEach((stretch, i) => {
      const [left, right] = [Math.round(i * width), Math.round((i + 1) * width)];
      if (stretch === kind) area.rect(bbox.left + left, bbox.top, right - left, bbox.height);
    });
    context.save();
    context.clip(area);
    context.beginPath();
    // Each kind slants its own way, so they differ in more than colour.
    const slant = { missing: 1, scaled: -1, lossy: -1 }[kind] ?? 0;
    for (let x = -bbox.height; x < bbox.width + bbox.height; x += 6 * devicePixelRatio) {
      context.moveTo(bbox.left + x, bbox.top + bbox.height);
      context.lineTo(bbox.left + x + slant * bbox.height, bbox.top);
    }
    context.strokeStyle = themeValue(kind === "lossy" ? "scaled" : kind);
    context.lineWidth = devicePixelRatio;
    context.stroke();
    context.restore();
  }
}

/** uPlot's table of tick formats: from which spacing, and what to add when the day turns. */
const TIME_LABELS = [
  [86400, "{D} {MMM}", null, null, null, null, null, null, 1],
  [60, "{HH}:{mm}", null, null, null, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", null, null, null, null, null, null, 1],
];

export function drawChart(
  parent: HTMLElement,
  chart: Chart,
  { width, height, ceiling }: { width: number; height: number; ceiling: number },
): uPlot {
  const lines = drawnLines(chart);
  const solid = chart.stacked && lines.length > 1;
  const [top, right, bottom, left] = PLOT_INSET;
  const axis: uPlot.Axis = {
    stroke: themeValue("muted"),
    font: `11px ${themeValue("sans")}`,
    ticks: { show: false },
    grid: { stroke: themeValue("grid"), width: 1 },
  };
  const options: uPlot.Options = {
    width,
    height,
    padding: [top, right, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { range: [chart.times[0], chart.times[0] + chart.times.length * chart.step] },
      y: { range: [0, Math.max(peakOf(chart), ceiling) * 1.08 || 1] },
    },
    axes: [
      { ...axis, size: bottom, space: 76, grid: { show: false }, values: TIME_LABELS },
      { ...axis, size: left, space: 20, values: (_plot, ticks) => ticks.map(chart.format) },
    ],
    series: [
      {},
      ...lines.map(({ colour, values }) => ({
        stroke: themeValue(colour),
        fill: solid
          ? themeValue(colour)
          : lines.length === 1
            ? `${themeValue(colour)}38`
            : undefined,
        width: solid ? 0 : 1.5,
        points: { show: false },
        paths: steps(chart, values),
      })),
    ],
    hooks: { drawAxes: [(plot) => markStretches(plot, chart)] },
  };
  return new uPlot(options, [chart.times, ...lines.map(({ values }) => values)], parent);
}
