/** What became of the whole, and whether costs or shares are compared. */
import type { CostDiff, Diff } from "../../api/types";
import type { View } from "../../state/view";
import { worded } from "../../text/messages";
import { times } from "../../text/quantity";
import { describeInterval, figure, unitOf } from "./costs";

function WholeCost({ diff }: { diff: CostDiff }) {
  const { total_cost: whole, common_ratio } = diff;
  // The collector's first clause says whether it was everything, or only the sum.
  const finding = worded(whole.message.split(":")[0]);
  const rose = (whole.excess ?? 0) > 0;
  return (
    <>
      {whole.significant ? (
        <h2 class={rose ? "more" : "less"}>
          {rose ? "▲" : "▼"} {finding}
        </h2>
      ) : (
        <h2>
          {whole.p === null
            ? `${finding}, which may be noise`
            : "No clear change in the whole cost"}
        </h2>
      )}
      <p class="aside">
        Comparing costs: from {figure(diff, whole.base)} to {figure(diff, whole.value)}{" "}
        {unitOf(diff)}, {times(whole.ratio)} ({describeInterval(whole)}).
        {common_ratio !== null &&
          ` Most functions cost ${times(common_ratio)}, and each is judged against that.`}
      </p>
    </>
  );
}

export function Headline({ view, diff }: { view: View; diff: Diff }) {
  return (
    <section class="card headline" aria-label="The whole">
      {diff.basis === "cost" ? (
        <WholeCost diff={diff} />
      ) : (
        <>
          <h2>Comparing shares, not costs</h2>
          <p class="aside">
            {view.basis !== "share" &&
              "These sides have no costs that compare: one has no duration or is a level, or their units differ. "}
            When one function grows, all other shares shrink, and a change common to all does not
            show. The timelines are sums over each side's hosts.
          </p>
        </>
      )}
    </section>
  );
}
