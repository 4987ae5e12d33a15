import { useState } from "preact/hooks";
import {
  anchored,
  describeRange,
  moment,
  secondsAgo,
  stepped,
  unixSeconds,
  widened,
  type Range,
} from "../text/time";
import { readTime } from "../text/typedTime";
import { submitted } from "./form";
import { Menu } from "./Menu";
import { Mistake } from "./Mistake";

const PRESETS = ["1m", "5m", "15m", "1h", "6h", "24h", "7d", "30d"];
const ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

interface Props {
  name: string;
  range: Range;
  /** When the page was paused, if it is: what "now" then means. */
  pausedAt: number | undefined;
  onChange: (range: Range) => void;
}

/** With its date and year, so that changing one end never changes how the other is read. */
const editable = (time: string) =>
  secondsAgo(time) === null ? moment(unixSeconds(time), 0) : time;

function RangeForm({ range, pausedAt, onChange }: Omit<Props, "name">) {
  const [mistake, setMistake] = useState("");
  const apply = submitted((typed) => {
    const from = readTime(typed.from, Date.now() / 1000);
    const to = from && readTime(typed.to, unixSeconds(from, pausedAt));
    if (!from || !to) setMistake(`'${from ? typed.to : typed.from}' is not a time`);
    else if (unixSeconds(from, pausedAt) < unixSeconds(to, pausedAt)) onChange({ from, to });
    else setMistake("From must be before To");
  });
  return (
    <form onSubmit={apply}>
      <label>
        From <input name="from" defaultValue={editable(range.from)} required />
      </label>
      <label>
        To <input name="to" defaultValue={editable(range.to)} required />
      </label>
      {mistake && <Mistake message={mistake} />}
      <p class="aside">Such as now, -90m, 14:30 or 5 Jan 2026 14:30. Times are in {ZONE}.</p>
      <button class="primary">Apply</button>
    </form>
  );
}

export function RangePicker({ name, range, pausedAt, onChange }: Props) {
  const panel = (close: () => void) => {
    const choose = (chosen: Range) => {
      onChange(chosen);
      close();
    };
    return (
      <div class="ranges">
        <div class="options">
          {PRESETS.map((length) => (
            <button key={length} onClick={() => choose({ from: `-${length}`, to: "now" })}>
              Last {length}
            </button>
          ))}
        </div>
        <RangeForm key={range.from + range.to} {...{ range, pausedAt }} onChange={choose} />
      </div>
    );
  };
  const step = (direction: number) => () => onChange(stepped(range, direction, pausedAt));
  return (
    <div class="joined" role="group" aria-label={name}>
      <button aria-label="Earlier" title="Earlier" onClick={step(-1)}>
        ‹
      </button>
      <Menu label={describeRange(anchored(range, pausedAt))} name={name}>
        {panel}
      </Menu>
      <button aria-label="Later" title="Later" disabled={range.to === "now"} onClick={step(1)}>
        ›
      </button>
      <button
        aria-label="Widen"
        title="Widen the range"
        onClick={() => onChange(widened(range, pausedAt))}
      >
        −
      </button>
    </div>
  );
}
