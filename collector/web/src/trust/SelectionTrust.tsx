import { query } from "../api/call";
import type { Audit } from "../api/types";
import { refreshMs, useAnswer } from "../api/useAnswer";
import type { View } from "../state/view";
import { visible } from "../text/visible";
import { TrustBar } from "./TrustBar";

/** The trust bar of a page whose own answer carries no audit. */
export function SelectionTrust({ view }: { view: View }) {
  const { answer, failure } = useAnswer<Audit>(
    query("audit", view, { event: "*" }),
    refreshMs(view),
  );
  const absence = failure ? visible(failure.message.split("\n")[0]) : "asking the collector…";
  return (
    <TrustBar audit={answer ?? undefined} view={view} absence={answer ? undefined : absence} />
  );
}
