/** The bar that chooses what a page is about: the capture, the event and the label filter. */
import type { ComponentChildren } from "preact";
import { query } from "../api/call";
import type { LabelList } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import { plain, Select } from "../controls/Choice";
import { Filter } from "../controls/Filter";
import { go } from "../state/location";
import { DEFAULT_EVENT, type View } from "../state/view";

const CATALOGUE_REFRESH_MS = 30_000;

/** The labels, captures and events that there are to choose from. */
export function useCatalogue(view: View): LabelList {
  const call = query("labels", view, { match: "" });
  const { answer } = useAnswer<LabelList>(call, view.live === "on" ? CATALOGUE_REFRESH_MS : null);
  return answer ?? { labels: [], sample_labels: [], available: [] };
}

interface Props {
  view: View;
  catalogue: LabelList;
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
        onChange={(match) => go({ match })}
      />
      {children}
    </div>
  );
}
