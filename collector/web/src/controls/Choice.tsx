import { visible } from "../text/visible";

interface Props {
  label: string;
  value: string;
  options: (readonly [value: string, text: string])[];
  onChange: (value: string) => void;
}

/** A few options side by side. */
export function Segments({ label, value, options, onChange }: Props) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button
          key={option}
          type="button"
          aria-pressed={option === value}
          onClick={() => onChange(option)}
        >
          {text}
        </button>
      ))}
    </div>
  );
}

/** A list of options. It shows the value in the URL even when the collector does not offer it. */
export function Select({ label, value, options, onChange }: Props) {
  const offered = options.some(([option]) => option === value);
  return (
    <label class="select">
      <span aria-hidden>{label}</span>
      <select
        aria-label={label}
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {(offered ? options : [[value, value], ...options]).map(([option, text]) => (
          <option key={option} value={option}>
            {visible(text)}
          </option>
        ))}
      </select>
    </label>
  );
}

export const plain = (values: string[]) => values.map((value) => [value, value] as const);
