/** The bar that chooses what a page is about: the capture, the event and the label filter. */
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { query } from "../api/call";
import type { Catalogue } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { plain, Select } from "../controls/Choice";
import { Filter } from "../controls/Filter";
import { go } from "../state/location";
import { DEFAULT_EVENT, hasDefaultRange, pausedAt, refiltered, type View } from "../state/view";
import { rfc3339, unixSeconds } from "../text/time";

const CATALOGUE_REFRESH_MS = 30_000;
/** While the capture has no data yet, so that its first is not missed. */
const WAITING_REFRESH_MS = 2000;
const EMPTY: Catalogue = { labels: [], sample_labels: [], available: [] };

const entryOf = (view: View, { available }: Catalogue) =>
  available.find(({ capture }) => capture === view.capture);

/** The labels, captures and events that there are to choose from. */
export function useCatalogue(view: View): Catalogue {
  const [everyMs, setEveryMs] = useState(WAITING_REFRESH_MS);
  const call = query("labels", view, { match: "" });
  const catalogue = useAnswer<Catalogue>(call, view.live === "on" ? everyMs : null).answer ?? EMPTY;
  const known = entryOf(view, catalogue) !== undefined;
  useEffect(() => setEveryMs(known ? CATALOGUE_REFRESH_MS : WAITING_REFRESH_MS), [known]);
  return catalogue;
}

/** The view for a chart. Until a range is chosen, it starts no earlier than the capture's data. */
export function charted(view: View, catalogue: Catalogue): View {
  const first = Math.floor(unixSeconds(entryOf(view, catalogue)?.from ?? ""));
  const [from, to] = [view.from, view.to].map((time) => unixSeconds(time, pausedAt(view)));
  const young = hasDefaultRange(view) && first > from && first < to;
  return young ? { ...view, from: rfc3339(first) } : view;
}

interface Props {
  view: View;
  catalogue: Catalogue;
  /** Whether the page is about one sampled event. */
  sampled?: boolean;
  children?: ComponentChildren;
}

export function Selection({ view, catalogue: { available }, sampled, children }: Props) {
  const eventsOf = (name: string) =>
    available.find(({ capture }) => capture === name)?.sampled_events ?? [];
  const event = view.event || DEFAULT_EVENT;
  const chooseCapture = (capture: string) => {
    const events = eventsOf(capture);
    go({ capture, event: events.includes(event) ? view.event : (events.at(0) ?? ""), zoom: [] });
  };
  return (
    <div class="row selection">
      <Select
        label="Capture"
        value={view.capture}
        options={plain(available.map(({ capture }) => capture))}
        onChange={chooseCapture}
      />
      {sampled && (
        <Select
          label="Event"
          value={event}
          options={plain(eventsOf(view.capture))}
          onChange={(next) => go({ event: next, zoom: [] })}
        />
      )}
      <Filter
        label="Filter"
        placeholder={`Filter by label: ${sampled ? "host=web-1,comm=~python.*" : "host=~web.*"}`}
        value={view.match}
        view={view}
        onApply={(match) => go(refiltered(view, match))}
      />
      {children}
    </div>
  );
}
