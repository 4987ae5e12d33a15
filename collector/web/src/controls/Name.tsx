import { visible } from "../text/visible";

/** A name from a host, with all of it on hover. `kind` adds its flame graph colour. */
export function Name({ text, label, kind }: { text: string; label?: string; kind?: string }) {
  return (
    <span class="name" data-kind={kind} title={visible(text)}>
      {label ?? visible(text)}
    </span>
  );
}
