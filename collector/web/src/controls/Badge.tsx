/** A state as a word, a shape and a colour, so that any one of them is enough. */
const TONES: Partial<Record<string, [tone: string, mark: string]>> = {
  sound: ["good", "✓"],
  done: ["good", "✓"],
  live: ["good", "●"],
  running: ["good", "▶"],
  degraded: ["warn", "▲"],
  warning: ["warn", "▲"],
  scaled: ["warn", "▲"],
  suspect: ["bad", "✕"],
  silent: ["bad", "✕"],
  failed: ["bad", "✕"],
};

export function Badge({ state }: { state: string }) {
  const [tone, mark] = TONES[state] ?? ["plain", "○"];
  return (
    <span class={`badge ${tone}`} data-mark={mark}>
      {state.replace("_", " ")}
    </span>
  );
}
