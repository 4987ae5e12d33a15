/** A selector field that completes label names, and then the values that have data. */
import { useId, useLayoutEffect, useState } from "preact/hooks";
import { query } from "../api/call";
import type { LabelList } from "../api/types";
import { useAnswer } from "../api/useAnswer";
import type { View } from "../state/view";
import { complete, draft } from "../text/selector";
import { visible } from "../text/visible";

const SUGGESTIONS = 12;

interface Props {
  label: string;
  placeholder: string;
  value: string;
  /** The selection that values are suggested from. */
  view: View;
  onChange: (selector: string) => void;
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

export function Filter({ label, placeholder, value, view, onChange }: Props) {
  const [text, setText] = useState(value);
  const [open, setOpen] = useState(false);
  const [cursor, setCursor] = useState(-1);
  const listId = useId();
  const suggestions = useSuggestions(view, text, open);
  useLayoutEffect(() => setText(value), [value]);

  const edit = (next: string) => {
    setText(next);
    setCursor(-1);
    setOpen(true);
  };
  const apply = (next: string) => {
    setText(next);
    setOpen(false);
    onChange(next.trim().replace(/,$/, ""));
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
    else if (event.key === "Escape" && open) setOpen(false);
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
        aria-controls={listId}
        aria-activedescendant={listed && cursor >= 0 ? `${listId}-${cursor}` : undefined}
        placeholder={placeholder}
        spellcheck={false}
        autocomplete="off"
        value={text}
        onInput={(event) => edit(event.currentTarget.value)}
        onFocus={() => text === "" && edit(text)}
        onBlur={() => apply(draft(text).operator && !draft(text).value ? value : text)}
        onKeyDown={onKeyDown}
      />
      {text !== "" && (
        <button type="button" class="quiet" aria-label="Clear" onClick={() => apply("")}>
          ✕
        </button>
      )}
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
