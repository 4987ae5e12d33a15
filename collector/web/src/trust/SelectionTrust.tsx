import { query } from "../api/call";
import type { Audit } from "../api/types";
import { refreshMs, useAnswer } from "../api/useAnswer";
import type { View } from "../state/view";
import { parseMessage } from "../text/messages";
import { TrustBar } from "./TrustBar";

/** The trust bar of a page whose own answer carries no audit. */
export function SelectionTrust({ view }: { view: View }) {
  const { answer, failure, loading } = useAnswer<Audit>(
    query("audit", view, { event: "*" }),
    refreshMs(view),
  );
  const absence = failure ? parseMessage(failure.message).cause : "asking the collector…";
  return (
    <div aria-busy={loading}>
      <TrustBar audit={answer ?? undefined} view={view} absence={answer ? undefined : absence} />
    </div>
  );
}
