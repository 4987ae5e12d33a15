/** From a CPU profile to a wall-clock one, and what the second needs that the first does not. */
import { query } from "../../api/call";
import { ask } from "../../api/client";
import type { Capture, Timeline } from "../../api/types";
import { useAction } from "../../api/useAction";
import { refreshMs, useAnswer } from "../../api/useAnswer";
import { Problem } from "../../controls/States";
import { go } from "../../state/location";
import { turnTo, WALL_CLOCK, type View } from "../../state/view";
import { duration, percent } from "../../text/quantity";
import { overlaid, without } from "../../text/selector";

const IDLE_LABEL = "thread_idle";
const NOT_IDLE = `${IDLE_LABEL}!=true`;

/** Offered only for a selection, so that one click cannot start a capture on the whole fleet. */
export function CaptureWaits({ view }: { view: View }) {
  const { run, busy, failure } = useAction();
  const body = { events: WALL_CLOCK, duration: "30s", match: view.match };
  const start = () =>
    run(async () => {
      const { id } = await ask<Capture>({ method: "POST", path: "captures", body });
      go(turnTo(view, "captures", { id }));
    });
  return (
    <>
      <div class="row">
        <span class="aside">A CPU profile leaves out the time that threads wait.</span>
        <button disabled={busy} onClick={start}>
          Capture its wall clock for 30 s
        </button>
      </div>
      {failure && <Problem failure={failure} retry={start} />}
    </>
  );
}

export function IdleThreads({ view }: { view: View }) {
  const match = without(view.match, IDLE_LABEL);
  const hiding = view.match.includes(NOT_IDLE);
  const call = query("timeline", view, { match, by: IDLE_LABEL, step: "0" });
  const { answer } = useAnswer<Timeline>(call, refreshMs(view));
  const idle = answer?.series.find(({ labels }) => labels[IDLE_LABEL] === "true")?.total ?? 0;
  const toggle = () => go({ match: hiding ? match : overlaid(match, NOT_IDLE), zoom: [] });
  return (
    <div class="row idle-threads">
      <button aria-pressed={hiding} onClick={toggle}>
        Hide idle threads
      </button>
      {answer && (
        <span class="aside">
          {hiding ? "This hides" : "That would hide"} {duration(idle)},{" "}
          {percent(idle / answer.total)} of the time: threads that slept through a whole window. A
          deadlocked thread is one of them.
        </span>
      )}
    </div>
  );
}
