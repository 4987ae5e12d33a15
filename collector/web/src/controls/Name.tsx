import { visible } from "../text/visible";

/** A name from a host, cut to fit, with all of it on hover. `kind` adds its flame graph colour. */
export function Name({ text, kind }: { text: string; kind?: string }) {
  const shown = visible(text);
  return (
    <span class="name" data-kind={kind} title={shown}>
      {shown}
    </span>
  );
}
