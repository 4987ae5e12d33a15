import { useRef } from "preact/hooks";
import { go } from "../state/location";
import { searchMistake } from "../text/search";
import { Mistake } from "./Mistake";

/** Searches what is already on the page, so it needs no Enter. Back undoes a whole search. */
export function Search({ label, value }: { label: string; value: string }) {
  const typing = useRef({});
  const mistake = searchMistake(value);
  return (
    <>
      <input
        type="search"
        aria-label={label}
        aria-invalid={mistake !== null}
        placeholder={label}
        title="Text, or a regular expression between slashes"
        spellcheck={false}
        value={value}
        onInput={(event) => go({ search: event.currentTarget.value }, typing.current)}
        onChange={() => (typing.current = {})}
      />
      {mistake && <Mistake message={mistake} />}
    </>
  );
}
