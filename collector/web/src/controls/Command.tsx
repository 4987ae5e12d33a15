import { useRef, useState } from "preact/hooks";

/** A shell command to copy. Browsers offer the clipboard only over HTTPS or on loopback. */
export function Command({ text, label = "Copy" }: { text: string; label?: string }) {
  const code = useRef<HTMLElement>(null);
  const [outcome, setOutcome] = useState({ text: "", label: "" });
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome({ text, label: "Copied" });
    } catch {
      if (code.current) getSelection()?.selectAllChildren(code.current);
      setOutcome({ text, label: "Press Ctrl-C" });
    }
  };
  return (
    <div class="command">
      <code ref={code}>{text}</code>
      <button type="button" onClick={() => void copy()}>
        {outcome.text === text ? outcome.label : label}
      </button>
    </div>
  );
}
