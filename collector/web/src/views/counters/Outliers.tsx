/** The hosts whose counters are far from their peers', the farthest first. */
import type { Counters, Outlier } from "../../api/types";
import { Link } from "../../controls/Link";
import type { View } from "../../state/view";
import { groupBy } from "../../text/groups";
import { count, plural } from "../../text/quantity";
import { withTerm } from "../../text/selector";
import { visible } from "../../text/visible";
import { profileOf } from "./spike";
import { metricFormat, metricTitle, scaleOf } from "./panels";

const LISTED_HOSTS = 5;

function Figure({ counters, outlier }: { counters: Counters; outlier: Outlier }) {
  const { of, value, median, peers } = outlier;
  const series = counters.series.find(({ event }) => event === of);
  const metric = counters.metrics.find(({ name }) => name === of);
  const scale = series && scaleOf(series);
  const format = metric ? metricFormat(metric) : (scale?.format ?? count);
  return (
    <span class="aside" title={`Among ${plural(peers, "peer")}`}>
      {value > median ? "▲" : "▼"} {metric ? metricTitle(of) : visible(of)} <b>{format(value)}</b>{" "}
      {scale?.name} (median {format(median)})
    </span>
  );
}

export function Outliers({ view, counters }: { view: View; counters: Counters }) {
  const hosts = groupBy(counters.outliers, ({ host }) => host);
  return (
    <section class="card" aria-label="Outliers">
      <div class="row heading">
        <h2>Hosts that stand out from their peers</h2>
        {hosts.length > LISTED_HOSTS && (
          <span class="aside">
            {LISTED_HOSTS} of {hosts.length}; the JSON export has all
          </span>
        )}
      </div>
      <ul class="elsewhere outliers">
        {hosts.slice(0, LISTED_HOSTS).map((figures) => {
          const [{ host, of }] = figures;
          return (
            <li key={host}>
              <Link
                to={profileOf({ ...view, match: withTerm(view.match, "host", host) }, counters, of)}
              >
                {visible(host)}
              </Link>
              {figures.map((outlier, i) => (
                <Figure key={i} counters={counters} outlier={outlier} />
              ))}
            </li>
          );
        })}
      </ul>
    </section>
  );
}
