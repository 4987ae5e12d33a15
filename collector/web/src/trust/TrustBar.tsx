/** How far to trust the picture: the verdict, and the ledger as one stacked bar. */
import type { Audit } from "../api/types";
import { Badge } from "../controls/Badge";
import { go } from "../state/location";
import type { View } from "../state/view";
import { percent, plural } from "../text/quantity";
import { Details } from "./Details";
import { partsOf, segmentsOf } from "./ledger";

interface Props {
  audit: Audit | undefined;
  view: View;
  label?: string;
  /** Why there is no audit yet. */
  absence?: string;
}

export function toggleTrust(view: View): void {
  go({ trust: view.trust === "open" ? "closed" : "open" });
}

function summary({ findings, coverage }: Audit): string {
  const warnings = findings.filter(({ severity }) => severity === "warning").length;
  const notes = findings.length - warnings;
  return [
    coverage?.expected_ns && `${percent(coverage.covered_ns / coverage.expected_ns)} coverage`,
    warnings && plural(warnings, "warning"),
    notes && plural(notes, "note"),
    findings.length === 0 && "no findings",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function TrustBar({ audit, view, label = "Trust", absence }: Props) {
  const events = audit?.events ?? [];
  const event =
    events.find(({ event, ledger }) => event === view.event && ledger) ??
    events.find(({ ledger }) => ledger) ??
    events.find(({ enabled_ns }) => enabled_ns) ??
    events.at(0);
  // With no data there is nothing to call sound, though a silent host is still worth a warning.
  const judged = audit && (event ?? audit.findings.length > 0) ? audit : null;
  const segments = segmentsOf(event ? partsOf(event) : []);
  // Nothing was found wrong with an import, but there was nothing to check it against.
  const unchecked = audit
    ? judged?.verdict === "sound" && event?.ledger && event.count === null
    : true;
  const open = view.trust === "open";
  return (
    <section class="card trust" aria-label={label}>
      <button class="summary" aria-expanded={open} onClick={() => toggleTrust(view)}>
        <Badge state={unchecked ? "unchecked" : (judged?.verdict ?? "no data")} />
        <span class="bar" aria-hidden>
          {segments.map(({ key, share }) => (
            <i key={key} class={`term-${key}`} style={{ flexGrow: 100 * Math.abs(share) }} />
          ))}
        </span>
        <span class="legend">
          {event &&
            segments.map(({ key, title, share }) => (
              <span key={key}>
                <i class={`swatch term-${key}`} /> {title} <b>{percent(share)}</b>
              </span>
            ))}
        </span>
        <span class="more">{judged ? summary(judged) : (absence ?? "nothing to audit")}</span>
      </button>
      {open && judged && <Details audit={judged} event={event} view={view} />}
    </section>
  );
}
