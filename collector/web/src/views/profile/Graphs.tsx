/** The flame graph of a profile or a comparison, or one function's callers and callees. */
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import type { Profile } from "../../api/types";
import { Segments } from "../../controls/Choice";
import { Name } from "../../controls/Name";
import { Search } from "../../controls/Search";
import { LANGUAGES, swatch, type Swatch } from "../../flame/colour";
import { FlameGraph } from "../../flame/FlameGraph";
import { inverted, neighbours, topDown, type Frame } from "../../flame/frame";
import { CallTree, ROOT, sumAt } from "../../flame/tree";
import { go } from "../../state/location";
import { useSignal } from "../../state/signal";
import { theme } from "../../state/theme";
import type { View } from "../../state/view";
import { percent } from "../../text/quantity";
import { matcher } from "../../text/search";
import { describeRange } from "../../text/time";
import { inspection } from "./inspection";

/** Past this the collector folds the lightest nodes into [other]. The table is never affected. */
export const GRAPH_LIMITS = { max_nodes: "150000", limit: "20000" };
const MAX_ROWS = 32;

interface Props {
  view: View;
  profile: Profile;
  badge?: (frame: Frame) => string;
  /** In a comparison of costs: the baseline's factor, and a weight of the selection as a cost. */
  costs?: { baseScale: number | null; format: (weight: number) => string };
  /** Controls beside the graph's own. */
  children?: ComponentChildren;
  /** More about the chosen function, under its callees. */
  details?: ComponentChildren;
}

function ColourKey({ tree, searching }: { tree: CallTree; searching: boolean }) {
  const colours = useSignal(theme);
  const changes: [Swatch, string][] = [
    ["more", tree.baseScale === null ? "Larger share" : "Costs more"],
    ["less", tree.baseScale === null ? "Smaller share" : "Costs less"],
  ];
  const kinds: [Swatch, string][] = [
    ["process", "Process"],
    ...LANGUAGES,
    ["user", "User"],
    ["jit", "JIT"],
    ["kernel", "Kernel"],
  ];
  const usual = tree.base ? changes : kinds.filter(([kind]) => tree.kinds.includes(kind));
  const keys: typeof usual = searching ? [["found", "Matches the search"]] : usual;
  return (
    <span class="legend">
      {keys.map(([name, title]) => (
        <span key={name}>
          <i class="swatch" style={{ background: swatch(colours, name) }} /> {title}
        </span>
      ))}
    </span>
  );
}

/** The share of the profile that is under a frame whose name passes the test. */
function shareUnder(tree: CallTree, passes: (name: string) => boolean): number {
  return sumAt(tree.weights.total, tree.outermost(passes)) / tree.weights.total[ROOT];
}

export function Graphs({ view, profile, badge, costs, children, details }: Props) {
  const baseScale = costs?.baseScale;
  const tree = useMemo(() => {
    const { names, kinds, nodes } = profile;
    return new CallTree({ names, kinds, ...nodes, baseSelf: nodes.base_self, baseScale });
  }, [profile, baseScale]);
  const root = useMemo(() => (view.graph === "up" ? inverted : topDown)(tree), [tree, view.graph]);
  const around = useMemo(
    () => (view.function ? neighbours(tree, view.function) : null),
    [tree, view.function],
  );
  const matches = useMemo(() => matcher(view.search), [view.search]);
  const found = useMemo(() => matches && shareUnder(tree, matches), [tree, matches]);
  const folded = useMemo(() => shareUnder(tree, (name) => name === "[other]"), [tree]);
  const error = (profile.tree_error ?? 0) / profile.total;

  const focus = root.follow(view.zoom);
  const filtered = profile.share_of_whole !== null && profile.share_of_whole < 1;
  const measure = {
    unit: profile.unit,
    shareOfWhole: filtered ? profile.share_of_whole : null,
    cost: costs?.format,
  };
  const inspect = (frame: Frame) => frame.parent && go(inspection(view, frame));
  const shared = { measure, matches, badge, onInspect: inspect };
  const side = { ...shared, maxRows: MAX_ROWS / 2, onChoose: inspect };
  return (
    <section class="card graphs">
      <div class="row heading">
        <Segments
          label="Graph"
          value={around ? "" : view.graph}
          options={[
            ["down", "Top down"],
            ["up", "Inverted"],
          ]}
          onChange={(graph) =>
            go({
              graph,
              function: "",
              zoom: graph === view.graph ? view.zoom : [],
            })
          }
        />
        <Search label="Search functions" value={view.search} />
        {found !== null && <span role="status">{percent(found)} matches</span>}
        {!around && focus !== root && <button onClick={() => go({ zoom: [] })}>Reset zoom</button>}
        <span class="spacer" />
        {children}
      </div>
      {!around && (
        <FlameGraph
          {...shared}
          label="Flame graph"
          focus={focus}
          maxRows={MAX_ROWS}
          onChoose={({ path }) => go({ zoom: path })}
        />
      )}
      {around && (
        <div class="neighbours">
          <div class="row">
            <h2>
              Callers and callees of <Name text={view.function} />
              <span class="aside">in {percent(around.callers.share)} of the selection</span>
            </h2>
            <button onClick={() => go({ function: "" })}>Show all</button>
          </div>
          {around.callers.width > 0 ? (
            <>
              <h3>Callers</h3>
              <FlameGraph {...side} label="Callers" focus={around.callers} upward />
              <h3>Callees</h3>
              <FlameGraph {...side} label="Callees" focus={around.callees} />
            </>
          ) : (
            <p class="aside">No stack in this graph holds it. Widen the range or the filter.</p>
          )}
          {details}
        </div>
      )}
      <div class="row footing">
        <ColourKey tree={tree} searching={matches !== null} />
        {folded > 0 && (
          <span>
            {percent(folded)} is in frames too light to send, drawn as [other]. The table counts
            them in full.
            {error > 0 && ` Any frame may be short by up to ${percent(error, 2)} of the whole.`}
          </span>
        )}
        {profile.trimmed && (
          <span>The graph and the table cover {describeRange(profile)}, which has rollups.</span>
        )}
        {error > 0 && <button onClick={() => go({ exact: "true" })}>Read every stack</button>}
        {view.exact === "true" && <button onClick={() => go({ exact: "" })}>Use rollups</button>}
      </div>
    </section>
  );
}
