import { useEffect, useState } from "preact/hooks";
import { query, withParameters, type Call } from "../../api/call";
import type { Catalogue, Profile, Ratios } from "../../api/types";
import { refreshMs, useAnswer, type Asked } from "../../api/useAnswer";
import { plain, Segments, Select } from "../../controls/Choice";
import { evidenceOf, Export } from "../../controls/Export";
import { Loaded } from "../../controls/States";
import { go } from "../../state/location";
import { DEFAULT_EVENT, WALL_CLOCK, type View } from "../../state/view";
import { moment, unixSeconds } from "../../text/time";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { charted, Selection, useCatalogue } from "../Selection";
import { CallingServices } from "./CallingServices";
import { exportables } from "./exportables";
import { Frames, withFrames } from "./Frames";
import { Functions } from "./Functions";
import { GRAPH_LIMITS, Graphs } from "./Graphs";
import { hasLens, lensOf } from "./lens";
import { Lines } from "./Lines";
import { Patterns } from "./Patterns";
import { Timeline } from "./Timeline";
import { CaptureWaits, IdleThreads } from "./Waits";

/** Null unless the event was sampled in a group. Only a capture of several events is asked. */
function useRatios(view: View, { available }: Catalogue): Ratios | null {
  const events = available.find(({ capture }) => capture === view.capture)?.sampled_events ?? [];
  const wanted =
    events.length > 1 && view.detail === "functions" && view.frames !== "native" && !hasLens(view);
  const call = query("ratios", view, { limit: GRAPH_LIMITS.limit });
  const { answer } = useAnswer<Ratios>(wanted ? call : null, refreshMs(view));
  return answer && answer.events.length > 1 ? answer : null;
}

/** Inverting a tree, or finding callers in it, needs the light branches that rollups have lost. */
function useProfile(view: View, call: Call): Asked<Profile> {
  const [pruned, setPruned] = useState(false);
  const exact = view.exact === "true" || (pruned && (view.graph === "up" || view.function));
  // The frames on the page stay as the rollups had them, since one of them may have been chosen.
  const frames = pruned && view.frames === "auto" ? "all" : view.frames;
  const parameters = {
    ...GRAPH_LIMITS,
    trim: String(view.exact !== "true"),
    ...(exact && { exact: "true", frames }),
  };
  const asked = useAnswer<Profile>(withParameters(call, parameters), refreshMs(view));
  useEffect(() => {
    if (asked.answer?.tree_error) setPruned(true);
  }, [asked.answer]);
  return asked;
}

/** A file is coarser than a function as a line is finer, so the three are one choice. */
const detailed = (detail: string) =>
  detail === "files" ? { group: "file", detail: "functions" } : { group: "function", detail };

function Unmatched({ view, profile }: { view: View; profile: Profile }) {
  if (!(view.focus || view.ignore) || profile.share_of_whole === null) {
    return <Nothing view={view} available={profile.available} />;
  }
  return (
    <div class="card notice">No stack passes the patterns{view.match && " and the filter"}.</div>
  );
}

export function ProfilePage({ view }: { view: View }) {
  const call = query("profile", view, {
    value: view.value,
    detail: view.detail,
    frames: view.frames,
    ...lensOf(view),
  });
  const asked = useProfile(view, call);
  const catalogue = useCatalogue(view);
  const ratios = useRatios(view, catalogue);
  const shown = withFrames(view, asked.answer);
  const timed = charted(shown, catalogue);
  const lines = view.detail === "functions" && view.group !== "file" && (
    <Lines key={view.function} view={shown} />
  );
  return (
    <>
      <Selection view={view} catalogue={catalogue} sampled>
        <Segments
          label="Value"
          value={view.value}
          options={[
            ["weight", "Weight"],
            ["samples", "Samples"],
          ]}
          onChange={(value) => go({ value })}
        />
        <Segments
          label="Detail"
          value={view.group === "file" ? "files" : view.detail}
          options={[
            ["files", "Files"],
            ["functions", "Functions"],
            ["lines", "Lines"],
          ]}
          onChange={(detail) => go({ ...detailed(detail), zoom: [], function: "" })}
        />
        <Frames view={view} profile={asked.answer} />
        <Export
          parts={[
            ...exportables(shown, withParameters(call, { frames: shown.frames })),
            evidenceOf(view),
          ]}
        />
      </Selection>
      <Patterns view={view} />
      <Loaded asked={asked}>
        {(profile) => (
          <>
            <TrustBar audit={profile.audit} view={view} />
            {profile.event === WALL_CLOCK && <IdleThreads view={view} />}
            {profile.event === DEFAULT_EVENT && view.capture === "default" && view.match && (
              <CaptureWaits view={view} />
            )}
            {profile.available?.length !== 0 && (
              <section class="card">
                <Timeline label="Timeline" view={timed} onSelect={go}>
                  {timed !== shown && (
                    <span class="aside">Data begins at {moment(unixSeconds(timed.from))}</span>
                  )}
                  <Select
                    label="Split by"
                    value={view.by}
                    options={[["", "nothing"], ...plain(catalogue.labels)]}
                    onChange={(by) => go({ by })}
                  />
                </Timeline>
              </section>
            )}
            {view.group === "file" && view.function && <CallingServices view={shown} />}
            {profile.total > 0 ? (
              <div class={ratios || view.detail === "lines" ? "beside wide" : "beside"}>
                <Graphs view={view} profile={profile} details={lines} />
                <Functions view={view} profile={profile} ratios={ratios} />
              </div>
            ) : (
              <Unmatched view={view} profile={profile} />
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
