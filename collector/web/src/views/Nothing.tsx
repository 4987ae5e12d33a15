/** An empty answer: why it may be empty, and links to where there is data. */
import type { Available } from "../api/types";
import { Link } from "../controls/Link";
import { turnTo, type View } from "../state/view";
import { plural } from "../text/quantity";
import { describeRange, fixedRange, unixSeconds } from "../text/time";
import { visible } from "../text/visible";
import { FirstAgent } from "./FirstAgent";

const LISTED = 8;

function whereIs(view: View, { capture, sampled_events: sampled, from, to }: Available): View {
  const page = view.page === "counters" || sampled.length === 0 ? "counters" : "profile";
  const range = fixedRange(unixSeconds(from), unixSeconds(to));
  return turnTo(view, page, { ...range, capture, event: sampled.at(0) ?? "", match: "" });
}

export function Nothing({ view, available }: { view: View; available: Available[] | undefined }) {
  if (available?.length === 0) return <FirstAgent />;
  return (
    <div class="card notice">
      <h2>Nothing in this selection</h2>
      {view.match ? (
        <p>
          No data matches <code>{visible(view.match)}</code> in this range.{" "}
          <Link to={{ ...view, match: "" }}>Clear the filter</Link>
        </p>
      ) : (
        <p>Widen the range, or choose another capture or event.</p>
      )}
      <ul class="elsewhere">
        {available?.slice(0, LISTED).map((entry) => (
          <li key={entry.capture}>
            <Link to={whereIs(view, entry)}>{visible(entry.capture)}</Link>
            <span class="aside">
              {visible(
                (entry.sampled_events.length ? entry.sampled_events : entry.events).join(", "),
              )}{" "}
              on {plural(entry.hosts, "host")}, {describeRange(entry)}
            </span>
          </li>
        ))}
      </ul>
    </div>
  );
}
