import { useMemo, useState } from "preact/hooks";
import { query, withParameters } from "../../api/call";
import type { Available, Diff } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { plain, Segments, Select } from "../../controls/Choice";
import { evidenceOf, Export } from "../../controls/Export";
import { Filter } from "../../controls/Filter";
import { Link } from "../../controls/Link";
import { RangePicker } from "../../controls/RangePicker";
import { Loaded } from "../../controls/States";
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
import { Changes } from "./Changes";
import { frameCosts } from "./costs";
import { Headline } from "./Headline";
import { badgesOf, MARK_KEYS } from "./marks";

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
  const byHost = diff.basis === "cost" && diff.per === "host-second" ? diff : null;
  const sides = [
    {
      name: "Baseline",
      of: baselineOf(view),
      answer: diff.base,
      place: baseRange,
      onPeak: setBasePeak,
      hostSeconds: byHost?.base_exposure,
    },
    {
      name: "Selection",
      of: view,
      answer: diff,
      place: undefined,
      onPeak: setPeak,
      hostSeconds: byHost?.exposure,
    },
  ];
  return (
    <div class="halves">
      {sides.map(({ name, of, answer, place, onPeak, hostSeconds }) => (
        <div class="stack" key={name}>
          <section class="card">
            <Timeline
              label={`${name} timeline`}
              view={of}
              onSelect={(range) => go(place?.(range) ?? range)}
              ceiling={Math.max(basePeak, peak)}
              onPeak={onPeak}
              hostSeconds={hostSeconds}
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
  const badge = useMemo(() => badgesOf(diff), [diff]);
  if (diff.total === 0) return <Nothing view={view} available={diff.available} />;
  if (diff.base.total === 0) return <EmptyBaseline view={view} diff={diff} />;
  return (
    <div class="beside wide">
      <Graphs
        view={view}
        profile={diff}
        badge={badge}
        costs={diff.basis === "cost" ? frameCosts(diff) : undefined}
      >
        <span class="aside">{MARK_KEYS[diff.basis]}</span>
      </Graphs>
      <Changes view={view} diff={diff} />
    </div>
  );
}

export function ComparePage({ view }: { view: View }) {
  const { frames, basis } = view;
  const call = query("diff", view, { ...baseParameters(view), frames, basis });
  const asked = useAnswer<Diff>(withParameters(call, GRAPH_LIMITS), refreshMs(view));
  const catalogue = useCatalogue(view);
  const overlap = overlapOf(view);
  return (
    <>
      <Selection view={view} catalogue={catalogue} sampled>
        <Frames view={view} profile={asked.answer} />
        <Segments
          label="Basis"
          value={basis || (asked.answer?.basis ?? "")}
          options={[
            ["cost", "Cost"],
            ["share", "Share"],
          ]}
          onChange={(next) => go({ basis: next, sort: "" })}
        />
        <Export parts={[...exportables(view, call), evidenceOf(view)]} />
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
            {diff.total > 0 && diff.base.total > 0 && <Headline view={view} diff={diff} />}
            <Sides view={withFrames(view, diff)} diff={diff} />
            <Comparison view={view} diff={diff} />
          </>
        )}
      </Loaded>
    </>
  );
}
