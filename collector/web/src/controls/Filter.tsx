/** A selector field that completes label names, and then the values that have data. */
import { useId, useLayoutEffect, useState } from "preact/hooks";
import { query } from "../api/call";
import type { LabelList } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import type { View } from "../state/view";
import { complete, draft } from "../text/selector";
import { visible } from "../text/visible";
import { checkCall, unfinished, unknownLabel } from "./filterCheck";
import { Mistake } from "./Mistake";

const SUGGESTIONS = 12;

interface Props {
  label: string;
  placeholder: string;
  value: string;
  /** The selection that values are suggested from. */
  view: View;
  /** Gets a finished filter, on Enter or when the field is left. */
  onApply?: (selector: string) => void;
  /** Gets the text as it stands, finished or not. */
  onEdit?: (text: string) => void;
}

function useSuggestions(view: View, text: string, open: boolean): string[] {
  const { before, label, operator, value } = draft(text);
  const match = before.replace(/^\s*\{/, "").replace(/,\s*$/, "");
  const ofLabel = { match, label, contains: value, limit: String(SUGGESTIONS) };
  const call = query("labels", view, operator ? ofLabel : { match: "" });
  const { answer, loading } = useAnswer<LabelList>(open ? call : null, null);
  if (!operator) return answer?.labels.filter((name) => name.includes(label)) ?? [];
  return (!loading && answer?.values) || [];
}

function useMistake(view: View, text: string): string | null {
  const unchecked = text === "" || unfinished(text) !== null;
  const { answer, failure, loading } = useAnswer<LabelList>(
    unchecked ? null : checkCall(view, text),
    null,
  );
  if (failure?.blamesFilter) return failure.message;
  return unfinished(text) ?? (answer && !loading ? unknownLabel(answer) : null);
}

export function Filter({ label, placeholder, value, view, onApply, onEdit }: Props) {
  const [text, setText] = useState(value);
  /** Whether the reader is typing, and so is not yet to be corrected. */
  const [open, setOpen] = useState(false);
  const [cursor, setCursor] = useState(-1);
  const listId = useId();
  const suggestions = useSuggestions(view, text, open);
  const mistake = useMistake(view, open ? "" : text);
  useLayoutEffect(() => setText(value), [value]);

  const show = (next: string, typing: boolean) => {
    setText(next);
    setCursor(-1);
    setOpen(typing);
    onEdit?.(next);
  };
  const edit = (next: string) => show(next, true);
  const apply = (typed: string) => {
    const next = typed.trim().replace(/,$/, "");
    show(next, false);
    if (!unfinished(next)) onApply?.(next);
  };
  const accept = (suggestion: string) => {
    const typed = draft(text);
    if (typed.operator) apply(complete(typed, suggestion));
    else edit(`${typed.before}${suggestion}=`);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const chosen = open && cursor in suggestions;
    if (event.key === "ArrowDown" && !open) edit(text);
    else if (event.key === "ArrowDown") setCursor(Math.min(cursor + 1, suggestions.length - 1));
    else if (event.key === "ArrowUp") setCursor(Math.max(cursor - 1, -1));
    else if ((event.key === "Enter" || event.key === "Tab") && chosen) accept(suggestions[cursor]);
    else if (event.key === "Enter") apply(text);
    else if (event.key === "Escape" && open) show(onApply ? value : text, false);
    else return;
    event.preventDefault();
  };

  const listed = open && suggestions.length > 0;
  return (
    <div class="filter">
      <input
        role="combobox"
        aria-label={label}
        aria-autocomplete="list"
        aria-expanded={listed}
        aria-invalid={mistake !== null}
        aria-controls={listId}
        aria-activedescendant={listed && cursor >= 0 ? `${listId}-${cursor}` : undefined}
        placeholder={placeholder}
        spellcheck={false}
        autocomplete="off"
        value={text}
        onInput={(event) => edit(event.currentTarget.value)}
        onFocus={() => text === "" && edit(text)}
        onBlur={() => apply(text)}
        onKeyDown={onKeyDown}
      />
      {text !== "" && (
        <button type="button" class="quiet" aria-label="Clear" onClick={() => apply("")}>
          ✕
        </button>
      )}
      {mistake && <Mistake message={mistake} />}
      {listed && (
        <ul class="panel" id={listId} role="listbox" onMouseDown={(e) => e.preventDefault()}>
          {suggestions.map((suggestion, i) => (
            <li
              key={suggestion}
              id={`${listId}-${i}`}
              role="option"
              aria-selected={i === cursor}
              onClick={() => accept(suggestion)}
            >
              {visible(suggestion) || '""'}
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
