/** The trust bar opened: findings with their advice, then the ledger term by term. */
import type { Audit, EventAudit, Finding } from "../api/types";
import { Badge } from "../controls/Badge";
import { Link } from "../controls/Link";
import { refiltered, type View } from "../state/view";
import { findingTitle, worded } from "../text/messages";
import { amount, percent, UNKNOWN, whole } from "../text/quantity";
import { withTerm } from "../text/selector";
import { visible } from "../text/visible";
import { partsOf } from "./ledger";

function FindingItem({ finding, view }: { finding: Finding; view: View }) {
  const unnamed = finding.host_count - finding.hosts.length;
  return (
    <li>
      <div class="row">
        <Badge state={finding.severity} />
        <b title={finding.code}>{findingTitle(finding.code)}</b>
        {finding.event && <span class="aside">{visible(finding.event)}</span>}
      </div>
      <p>{worded(finding.message)}</p>
      {finding.advice && <p class="advice">{worded(finding.advice)}</p>}
      <div class="row">
        {finding.hosts.map((host) => (
          <Link
            key={host}
            to={{ ...view, ...refiltered(view, withTerm(view.match, "host", host)) }}
          >
            {visible(host)}
          </Link>
        ))}
        {unnamed > 0 && <span class="aside">and {whole(unnamed)} more</span>}
      </div>
    </li>
  );
}

function Ledger({ event }: { event: EventAudit }) {
  const { samples, stacks } = event;
  const written = (value: number | null) =>
    value === null ? "unknown" : amount(value, event.ledger ? event.weight_unit : "nanoseconds");
  const known = (value: number | null) => (value === null ? "an unknown number" : whole(value));
  return (
    <div>
      <h3>Where {visible(event.event)} went</h3>
      <table class="ledger">
        <tbody>
          {partsOf(event).map(({ key, title, meaning, value, share }) => (
            <tr key={key} class={value === 0 ? "aside" : ""}>
              <th>
                <i class={`swatch term-${key}`} /> {title}
              </th>
              <td class="numeric">{written(value)}</td>
              <td class="numeric">{percent(share, 2)}</td>
              <td class="aside">{meaning}</td>
            </tr>
          ))}
        </tbody>
        {event.ledger && (
          <tfoot>
            <tr>
              <th>Counted</th>
              <td class="numeric">{written(event.count)}</td>
              <td class="numeric">{event.count ? "100%" : UNKNOWN}</td>
              <td class="aside">What the counter itself read</td>
            </tr>
          </tfoot>
        )}
      </table>
      {samples && (
        <p class="aside">
          Samples: {whole(samples.kept)} kept, {known(samples.lost)} lost, {known(samples.dropped)}{" "}
          dropped.
          {stacks &&
            ` Stacks: ${whole(stacks.complete)} complete, ${whole(stacks.truncated)} truncated, ` +
              `${whole(stacks.missing)} missing.`}
        </p>
      )}
    </div>
  );
}

export function Details(props: { audit: Audit; event?: EventAudit; view: View }) {
  const { findings, scope } = props.audit;
  return (
    <div class="details">
      <div>
        <h3>Findings</h3>
        {findings.length === 0 && <p>None: the audit found no reason to doubt these numbers.</p>}
        <ul class="findings">
          {findings.map((finding, i) => (
            <FindingItem key={i} finding={finding} view={props.view} />
          ))}
        </ul>
        {scope?.filtered && scope.message && <p class="aside">Scope: {visible(scope.message)}.</p>}
      </div>
      {props.event && <Ledger event={props.event} />}
    </div>
  );
}
