import { query, withParameters } from "../../api/call";
import type { LabelList, Profile, Ratios } from "../../api/types";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { plain, Segments, Select } from "../../controls/Choice";
import { Export, PROFILE_FORMATS } from "../../controls/Export";
import { Loaded } from "../../controls/States";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { TrustBar } from "../../trust/TrustBar";
import { Nothing } from "../Nothing";
import { Selection, useCatalogue } from "../Selection";
import { Functions } from "./Functions";
import { GRAPH_LIMITS, Graphs } from "./Graphs";
import { Timeline } from "./Timeline";

/** Null unless the event was sampled in a group. Only a capture of several events is asked. */
function useRatios(view: View, { available }: LabelList): Ratios | null {
  const events = available.find(({ capture }) => capture === view.capture)?.sampled_events ?? [];
  const wanted = events.length > 1 && view.detail === "functions";
  const call = query("ratios", view, { limit: GRAPH_LIMITS.limit });
  const { answer } = useAnswer<Ratios>(wanted ? call : null, refreshMs(view));
  return answer && answer.events.length > 1 ? answer : null;
}

export function ProfilePage({ view }: { view: View }) {
  const call = query("profile", view, { value: view.value, detail: view.detail });
  const asked = useAnswer<Profile>(withParameters(call, GRAPH_LIMITS), refreshMs(view));
  const catalogue = useCatalogue(view);
  const ratios = useRatios(view, catalogue);
  const shown = { function: view.function, view: view.graph === "up" ? "inverted" : "" };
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
          value={view.detail}
          options={[
            ["functions", "Functions"],
            ["lines", "Lines"],
          ]}
          onChange={(detail) => go({ detail, zoom: [], function: "" })}
        />
        <Export call={withParameters(call, shown)} formats={PROFILE_FORMATS} />
      </Selection>
      <Loaded asked={asked}>
        {(profile) => (
          <>
            <TrustBar audit={profile.audit} view={view} />
            {profile.available?.length !== 0 && (
              <section class="card">
                <Timeline label="Timeline" view={view} onSelect={go}>
                  <Select
                    label="Split by"
                    value={view.by}
                    options={[["", "nothing"], ...plain(catalogue.labels)]}
                    onChange={(by) => go({ by })}
                  />
                </Timeline>
              </section>
            )}
            {profile.total > 0 ? (
              <div class={ratios ? "beside wide" : "beside"}>
                <Graphs view={view} profile={profile} />
                <Functions view={view} profile={profile} ratios={ratios} />
              </div>
            ) : (
              <Nothing view={view} available={profile.available} />
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
