/** The form that starts a capture across the fleet. */
import { useState } from "preact/hooks";
import { curl, type Call } from "../../api/call";
import { ask, Failure } from "../../api/client";
import type { Capture } from "../../api/types";
import { Segments } from "../../controls/Choice";
import { Command } from "../../controls/Command";
import { Filter } from "../../controls/Filter";
import { Problem } from "../../controls/States";
import type { View } from "../../state/view";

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
  if (match) body.match = match;
  if (Number(percent) < 100) body.fraction = Number(percent) / 100;
  if (name) body.name = name;
  return { method: "POST", path: "captures", body };
}

export function NewCapture({ view, onStart }: { view: View; onStart: (id: string) => void }) {
  const [fields, setFields] = useState({ ...BLANK, match: view.match });
  const [failure, setFailure] = useState<Failure | null>(null);
  const [sending, setSending] = useState(false);
  const set = (change: Partial<Fields>) => setFields((old) => ({ ...old, ...change }));
  const start = () => {
    setFailure(null);
    setSending(true);
    void ask<Capture>(callOf(fields))
      .then(({ id }) => onStart(id))
      .catch((error: unknown) => setFailure(Failure.from(error)))
      .finally(() => setSending(false));
  };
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
      <form
        onSubmit={(event) => {
          event.preventDefault();
          start();
        }}
      >
        <div class="field whole">
          Hosts
          <Filter
            label="Hosts"
            placeholder="Every host, or: service=api"
            value={fields.match}
            view={view}
            onChange={(match) => set({ match })}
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
        <button class="primary whole" disabled={sending}>
          Start capture
        </button>
      </form>
      {failure && <Problem failure={failure} retry={start} />}
      <Command text={curl(callOf(fields), location.href, true)} label="Copy as curl" />
    </section>
  );
}
