import { useMemo, useState } from "preact/hooks";
import { query, withParameters } from "../../api/call";
import type { Available, Diff } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { plain, Select } from "../../controls/Choice";
import { Export } from "../../controls/Export";
import { Filter } from "../../controls/Filter";
import { Link } from "../../controls/Link";
import { RangePicker } from "../../controls/RangePicker";
import { Loaded } from "../../controls/States";
import type { Frame } from "../../flame/frame";
import { go } from "../../state/location";
import { pausedAt, type View } from "../../state/view";
import { extent } from "../../text/quantity";
import { describeRange } from "../../text/time";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { exportables } from "../profile/exportables";
import { Frames, withFrames } from "../profile/Frames";
import { GRAPH_LIMITS, Graphs } from "../profile/Graphs";
import { Timeline } from "../profile/Timeline";
import { Selection, useCatalogue } from "../Selection";
import {
  baselineOf,
  baseParameters,
  baseRange,
  halved,
  overlapOf,
  presets,
  withBaseCapture,
  withBaseFilter,
} from "./baseline";
import { arrow, Changes } from "./Changes";

function BaselineBar({ view, available }: { view: View; available: Available[] }) {
  const base = baselineOf(view);
  const choices = presets(view);
  const chosen = choices.find(([, change]) => {
    const { from, to } = baselineOf({ ...view, ...change });
    return from === base.from && to === base.to;
  });
  return (
    <div class="row selection" role="group" aria-label="Baseline">
      <Select
        label="Against"
        value={view.base_capture}
        options={[["", "the same capture"], ...plain(available.map(({ capture }) => capture))]}
        onChange={(name) =>
          go(
            withBaseCapture(
              view,
              available.find(({ capture }) => capture === name),
            ),
          )
        }
      />
      <Select
        label="When"
        value={chosen?.[0] ?? "Custom"}
        options={plain(choices.map(([title]) => title))}
        onChange={(next) => go(choices.find(([title]) => title === next)?.[1] ?? {})}
      />
      <Filter
        label="Baseline filter"
        placeholder="The same filter, except for: version=1.4"
        value={view.base_match}
        view={base}
        onApply={(typed) => go(withBaseFilter(view, typed))}
      />
      <RangePicker
        name="Baseline range"
        range={base}
        pausedAt={pausedAt(view)}
        onChange={(range) => go(baseRange(range))}
      />
    </div>
  );
}

function Sides({ view, diff }: { view: View; diff: Diff }) {
  const [basePeak, setBasePeak] = useState(0);
  const [peak, setPeak] = useState(0);
  const sides = [
    {
      name: "Baseline",
      of: baselineOf(view),
      answer: diff.base,
      place: baseRange,
      onPeak: setBasePeak,
    },
    { name: "Selection", of: view, answer: diff, place: undefined, onPeak: setPeak },
  ];
  return (
    <div class="halves">
      {sides.map(({ name, of, answer, place, onPeak }) => (
        <div class="stack" key={name}>
          <section class="card">
            <Timeline
              label={`${name} timeline`}
              view={of}
              onSelect={(range) => go(place?.(range) ?? range)}
              ceiling={Math.max(basePeak, peak)}
              onPeak={onPeak}
            >
              <b class="side">{name}</b>
              <span class="aside">{extent(answer, diff.unit)}</span>
            </Timeline>
          </section>
          <TrustBar label={`${name} trust`} audit={answer.audit} view={view} />
        </div>
      ))}
    </div>
  );
}

function EmptyBaseline({ view, diff }: { view: View; diff: Diff }) {
  const stored = diff.base.available?.find(({ capture }) => capture === view.capture);
  return (
    <div class="card notice">
      <h2>The baseline is empty</h2>
      <p>
        Drag over the later part of the selection's timeline to compare it with what came just
        before, or give the baseline a range or a filter of its own.
      </p>
      <Link class="button" to={halved(view, diff, stored ?? diff)}>
        Compare the selection's two halves
      </Link>
      {view.base_match && <Link to={{ ...view, base_match: "" }}>Clear the baseline's filter</Link>}
    </div>
  );
}

function Comparison({ view, diff }: { view: View; diff: Diff }) {
  const badge = useMemo(() => {
    const shifts = new Map(diff.changes.map(({ name, total }) => [name, total]));
    // The test is of a function as a whole. One of its frames may have gone the other way.
    return ({ name, share, baseShare }: Frame) => {
      const shift = shifts.get(name);
      return shift?.change && shift.change * (share - baseShare) > 0 ? arrow(shift) : "";
    };
  }, [diff]);
  if (diff.total === 0) return <Nothing view={view} available={diff.available} />;
  if (diff.base.total === 0) return <EmptyBaseline view={view} diff={diff} />;
  return (
    <div class="beside wide">
      <Graphs view={view} profile={diff} badge={badge}>
        <span class="aside">▲▼ more than noise</span>
      </Graphs>
      <Changes view={view} diff={diff} />
    </div>
  );
}

export function ComparePage({ view }: { view: View }) {
  const call = query("diff", view, { ...baseParameters(view), frames: view.frames });
  const asked = useAnswer<Diff>(withParameters(call, GRAPH_LIMITS), refreshMs(view));
  const catalogue = useCatalogue(view);
  const overlap = overlapOf(view);
  return (
    <>
      <Selection view={view} catalogue={catalogue} sampled>
        <Frames view={view} profile={asked.answer} />
        <Export parts={exportables(view, call)} />
      </Selection>
      <BaselineBar view={view} available={catalogue.available} />
      {overlap && (
        <p class="caution" role="status">
          ▲ The baseline overlaps the selection: both cover {describeRange(overlap)}. Samples that
          are on both sides make changes look smaller than they are.
        </p>
      )}
      <Loaded asked={asked}>
        {(diff) => (
          <>
            <Sides view={withFrames(view, diff)} diff={diff} />
            <Comparison view={view} diff={diff} />
          </>
        )}
      </Loaded>
    </>
  );
}
