import { describeRange, earlier, lengthOf, unixSeconds, widened, type Range } from "../text/time";
import { submitted } from "./form";
import { Menu } from "./Menu";

const PRESETS = ["1m", "5m", "15m", "1h", "6h", "24h", "7d", "30d"];

/** One length back (-1) or on (1), stopping at the present. */
export function stepped(range: Range, direction: number): Range {
  const length = lengthOf(range);
  const room = Math.round(Date.now() / 1000 - unixSeconds(range.to));
  return earlier(range, direction < 0 ? length : -Math.min(length, room));
}

interface Props {
  name: string;
  range: Range;
  onChange: (range: Range) => void;
}

export function RangePicker({ name, range, onChange }: Props) {
  const panel = (close: () => void) => {
    const choose = (from: string, to: string) => {
      onChange({ from, to });
      close();
    };
    return (
      <div class="ranges">
        <div class="options">
          {PRESETS.map((length) => (
            <button key={length} onClick={() => choose(`-${length}`, "now")}>
              Last {length}
            </button>
          ))}
        </div>
        <form onSubmit={submitted(({ from, to }) => choose(from, to))}>
          <label>
            From <input name="from" defaultValue={range.from} required />
          </label>
          <label>
            To <input name="to" defaultValue={range.to} required />
          </label>
          <p class="aside">now, -90m, Unix seconds or 2026-01-05T10:00:00Z</p>
          <button class="primary">Apply</button>
        </form>
      </div>
    );
  };
  return (
    <div class="joined" role="group" aria-label={name}>
      <button aria-label="Earlier" title="Earlier" onClick={() => onChange(stepped(range, -1))}>
        ‹
      </button>
      <Menu label={describeRange(range)} name={name}>
        {panel}
      </Menu>
      <button
        aria-label="Later"
        title="Later"
        disabled={range.to === "now"}
        onClick={() => onChange(stepped(range, 1))}
      >
        ›
      </button>
      <button aria-label="Widen" title="Widen the range" onClick={() => onChange(widened(range))}>
        −
      </button>
    </div>
  );
}
