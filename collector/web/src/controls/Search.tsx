import { amend } from "../state/location";

/** Searches what is already on the page, so it needs no Enter. */
export function Search({ label, value }: { label: string; value: string }) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      title="Text, or a regular expression between slashes"
      spellcheck={false}
      value={value}
      onInput={(event) => amend({ search: event.currentTarget.value })}
    />
  );
}
