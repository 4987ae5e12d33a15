import { visible } from "../text/visible";

/** What tells a name from others like it: an offset in a file, or a method after its scopes. */
const ENDING = /(\+0x[0-9a-f]+|::~?\w{1,16})$/;

/** A name from a host, cut to fit, with all of it on hover. `kind` adds its flame graph colour. */
export function Name({ text, kind }: { text: string; kind?: string }) {
  const shown = visible(text);
  const [start, ending = ""] = kind ? shown.split(ENDING) : [shown];
  return (
    <span class="name" data-kind={kind} title={shown}>
      {ending ? <span class="cut">{start}</span> : start}
      {ending}
    </span>
  );
}
