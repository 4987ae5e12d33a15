/** The form that starts a capture across the fleet. */
import { useState } from "preact/hooks";
import { curl, type Call } from "../../api/call";
import { ask } from "../../api/client";
import { Failure } from "../../api/failure";
import type { Capture, LabelList, Preview } from "../../api/types";
import { useAction } from "../../api/useAction";
import { useAnswer } from "../../api/useAnswer";
import { Segments } from "../../controls/Choice";
import { Command } from "../../controls/Command";
import { Filter } from "../../controls/Filter";
import { checkCall, unfinished, unknownLabel } from "../../controls/filterCheck";
import { submitted } from "../../controls/form";
import { Problem } from "../../controls/States";
import type { View } from "../../state/view";
import { parseMessage } from "../../text/messages";
import { plural, whole } from "../../text/quantity";

const PREVIEW_MS = 5000;

const BLANK = {
  events: "cpu-clock",
  how: "frequency",
  frequency: "",
  period: "",
  duration: "30s",
  percent: "100",
  name: "",
  match: "",
};
type Fields = typeof BLANK;

function callOf({ events, how, duration, percent, name, match, ...rates }: Fields): Call {
  const body: Record<string, string | number> = { events, duration };
  if (how === "count") body.mode = how;
  else if (how === "period") body.period = Number(rates.period);
  else if (rates.frequency) body.frequency = Number(rates.frequency);
  if (match.trim()) body.match = match.trim();
  if (Number(percent) < 100) body.fraction = Number(percent) / 100;
  if (name) body.name = name;
  return { method: "POST", path: "captures", body };
}

function previewOf({ match, percent }: Fields): Call {
  const parameters = { match: match.trim(), fraction: String(Number(percent) / 100) };
  return { path: "captures/preview", parameters };
}

/** Fails unless the filter is whole, names labels that exist, and selects some host. */
async function checkHosts(view: View, fields: Fields): Promise<void> {
  const match = fields.match.trim();
  const mistake =
    unfinished(match) ?? (match && unknownLabel(await ask<LabelList>(checkCall(view, match))));
  if (mistake) throw Failure.invalid("Nothing was started\nMend the Hosts filter first.");
  if ((await ask<Preview>(previewOf(fields))).drawn === 0) {
    throw Failure.invalid("Nothing was started\nNo live host matches. Fleet shows their labels.");
  }
}

function Reach({ view, fields }: { view: View; fields: Fields }) {
  const call = unfinished(fields.match) ? null : previewOf(fields);
  const asked = useAnswer<Preview>(call, view.live === "on" ? PREVIEW_MS : null);
  const { answer, failure, loading } = asked;
  const describe = ({ matching, drawn }: Preview) => {
    if (matching === 0) return "No live host matches.";
    const some = drawn < matching ? `${whole(drawn)} of ` : "";
    return `It would run on ${some}${plural(matching, "live host")}.`;
  };
  const unknown = failure && !failure.blamesFilter && parseMessage(failure.message).cause;
  return (
    <p class={answer?.drawn ? "whole reach" : "whole reach caution"} aria-busy={loading}>
      {unknown || (answer && describe(answer))}
    </p>
  );
}

interface Props {
  view: View;
  onStart: (id: string) => void;
  hasEnded: (id: string) => boolean;
}

export function NewCapture({ view, onStart, hasEnded }: Props) {
  const [fields, setFields] = useState({ ...BLANK, match: view.match });
  const [started, setStarted] = useState<{ id: string; fields: Fields } | null>(null);
  const { run, busy, failure, dismiss } = useAction();
  const set = (change: Partial<Fields>) => {
    setFields((old) => ({ ...old, ...change }));
    if (!failure?.wantsToken) dismiss();
  };
  // A quick answer comes between the two clicks of a double click.
  const running =
    started !== null &&
    JSON.stringify(callOf(started.fields)) === JSON.stringify(callOf(fields)) &&
    !hasEnded(started.id);
  const start = () =>
    run(async () => {
      if (running) return;
      await checkHosts(view, fields);
      const { id } = await ask<Capture>(callOf(fields));
      setStarted({ id, fields });
      onStart(id);
    });
  const input = (key: keyof Fields, label: string, attributes: object = {}) => (
    <label>
      {label}
      <input
        required
        spellcheck={false}
        value={fields[key]}
        onInput={(event) => set({ [key]: event.currentTarget.value })}
        {...attributes}
      />
    </label>
  );
  const positive = { type: "number", min: 1 };
  return (
    <section class="card new-capture">
      <h2>New capture</h2>
      <form onSubmit={submitted(start)}>
        <div class="field whole">
          Hosts
          <Filter
            label="Hosts"
            placeholder="Every host, or: service=api"
            value={fields.match}
            view={view}
            onEdit={(match) => set({ match })}
          />
        </div>
        {input("percent", "Percent of them", { type: "number", min: 0.01, max: 100, step: "any" })}
        {input("duration", "Duration")}
        <div class="whole">{input("events", "Events")}</div>
        <div class="whole">
          <Segments
            label="Mode"
            value={fields.how}
            options={[
              ["frequency", "Sample by rate"],
              ["period", "By period"],
              ["count", "Count only"],
            ]}
            onChange={(how) => set({ how })}
          />
        </div>
        {fields.how === "frequency" &&
          input("frequency", "Samples per second", {
            ...positive,
            required: false,
            placeholder: "99",
          })}
        {fields.how === "period" && input("period", "Events per sample", positive)}
        {input("name", "Name", { required: false, placeholder: "Optional" })}
        <Reach view={view} fields={fields} />
        {/* The field keeps the focus: a message under it would move the button in mid-click. */}
        <button
          class="primary whole"
          disabled={busy || running}
          onMouseDown={(event) => event.preventDefault()}
          onClick={(event) => event.currentTarget.focus()}
        >
          {running ? "This capture is running" : "Start capture"}
        </button>
      </form>
      {failure && <Problem failure={failure} retry={start} />}
      {!unfinished(fields.match) && (
        <Command text={curl(callOf(fields), location.href, true)} label="Copy as curl" />
      )}
    </section>
  );
}
