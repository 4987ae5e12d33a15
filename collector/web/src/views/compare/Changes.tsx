/** The card of the functions that changed: what the test found, over the table for its basis. */
import type { Diff } from "../../api/types";
import { Segments } from "../../controls/Choice";
import { go } from "../../state/location";
import type { View } from "../../state/view";
import { worded } from "../../text/messages";
import { plural } from "../../text/quantity";
import { CostTable } from "./CostTable";
import { ShareTable } from "./ShareTable";

function titleOf({ basis, test: { enough, significant } }: Diff): string {
  if (!enough) return "Too little data to test";
  if (basis === "share") return plural(significant, "significant change");
  return `${plural(significant, "function")} ${significant === 1 ? "stands" : "stand"} out`;
}

/** Under a headline that everything costs more, "0 functions changed" would be a contradiction. */
function messageOf({ basis, test: { message } }: Diff): string {
  return worded(
    basis === "cost" ? message.replace(" changed by ", " moved apart from the rest by ") : message,
  );
}

export function Changes({ view, diff }: { view: View; diff: Diff }) {
  const { test } = diff;
  // With too little data for a test nothing is significant, which is not to say unchanged.
  const all = view.changes === "all" || !test.enough;
  return (
    <section class="card functions">
      <div class="row heading">
        <h2>{titleOf(diff)}</h2>
        {test.enough && (
          <Segments
            label="Changes"
            value={view.changes}
            options={[
              ["significant", "Significant"],
              ["all", "All"],
            ]}
            onChange={(next) => go({ changes: next })}
          />
        )}
      </div>
      <p class={test.enough ? "aside verdict" : "caution verdict"}>{messageOf(diff)}</p>
      {diff.basis === "cost" ? (
        <CostTable view={view} diff={diff} all={all} />
      ) : (
        <ShareTable view={view} diff={diff} all={all} />
      )}
    </section>
  );
}
