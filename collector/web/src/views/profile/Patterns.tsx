import { submitted } from "../../controls/form";
import { go } from "../../state/location";
import type { View } from "../../state/view";

/** Keeps and drops stacks by the names of their frames. The collector does that, so it takes Enter. */
export function Patterns({ view }: { view: View }) {
  const field = (name: "focus" | "ignore", label: string, verb: string) => (
    <label class="row">
      <span class="aside">{label}</span>
      <input
        key={`${name}=${view[name]}`}
        name={name}
        placeholder="A pattern of names"
        title={`${verb} the stacks with a frame whose name holds a match of this regular expression`}
        spellcheck={false}
        defaultValue={view[name]}
      />
    </label>
  );
  return (
    <form class="row" onSubmit={submitted(({ focus, ignore }) => go({ focus, ignore, zoom: [] }))}>
      {field("focus", "Focus", "Keep only")}
      {field("ignore", "Ignore", "Drop")}
      <button>Apply patterns</button>
      {(view.focus || view.ignore) && (
        <button type="button" onClick={() => go({ focus: "", ignore: "" })}>
          Clear patterns
        </button>
      )}
    </form>
  );
}
