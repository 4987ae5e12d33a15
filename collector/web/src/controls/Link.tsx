import type { ComponentChildren } from "preact";
import { formatView, type View } from "../state/view";

/** A real link, so that it can be copied or opened in a new tab. */
export function Link(props: { to: View; class?: string; children: ComponentChildren }) {
  return (
    <a href={formatView(props.to)} class={props.class}>
      {props.children}
    </a>
  );
}
