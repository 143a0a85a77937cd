import type { JSX } from "preact";
import { type Query, withQuery } from "../api";
import { counted, dateAndTime, number } from "../format";
import { useLive, useLoaded } from "../hooks";
import { link } from "../route";
import type { Bucket, Count, Overview } from "../types";
import { Await } from "../ui/States";
import { Code, plain } from "../ui/Text";

const series = [
  { key: "files", title: "Files" },
  { key: "network", title: "Network" },
  { key: "other", title: "Other" },
] as const;

const sum = (bucket: Bucket): number => bucket.files + bucket.network + bucket.other;

function Chart({ overview }: { overview: Overview }): JSX.Element {
  const { buckets, bucket_seconds } = overview;
  const highest = Math.max(1, ...buckets.map(sum));
  const first = Date.parse(buckets[0]?.start ?? "");
  const length = buckets.length * bucket_seconds * 1000;
  const label = (time: number): string => new Date(time).toLocaleString(undefined, length > 86_400_000 ? { month: "short", day: "numeric" } : { timeStyle: bucket_seconds < 60 ? "medium" : "short" });
  return (
    <figure class="chart">
      <figcaption>
        <h2>Denials over time</h2>
        {series.map(({ key, title }) => (
          <span class={`legend ${key}`}>{title}</span>
        ))}
        <span class="legend policy">Policy changed</span>
      </figcaption>
      <div class="plot">
        <span class="top muted small">{number(highest)}</span>
        <div class="bars" role="img" aria-label={`${counted(overview.denials, "denial")}, with at most ${highest} in one period`}>
          {buckets.map((bucket) => (
            <div class="bar" title={`${dateAndTime(bucket.start)}: ${counted(sum(bucket), "denial")}`}>
              {series.map(({ key }) => (
                <div class={key} style={{ height: `${(100 * bucket[key]) / highest}%` }} />
              ))}
            </div>
          ))}
        </div>
        {overview.policy_changes.map(({ time, agent, run }) => {
          const says = plain(`The policy of ${agent} changed at ${dateAndTime(time)}`);
          return <a class="marker" href={link(`runs/${run}`)} style={{ left: `${(100 * (Date.parse(time) - first)) / length}%` }} title={says} aria-label={says} />;
        })}
      </div>
      <div class="axis muted small">
        {[0, 0.5, 1].map((part) => (
          <span>{label(first + part * length)}</span>
        ))}
      </div>
    </figure>
  );
}

function Ranking({ title, counts, filterFor }: { title: string; counts: Count[]; filterFor: (name: string) => Query }): JSX.Element {
  const highest = counts[0]?.count ?? 1;
  return (
    <section class="card ranking" aria-label={title}>
      <h2>{title}</h2>
      {counts.length === 0 && <p class="muted">None in this period.</p>}
      {counts.slice(0, 5).map(({ name, count }) => (
        <a href={link("activity", filterFor(name))} title={plain(name)}>
          <span class="share" style={{ width: `${(100 * count) / highest}%` }} />
          <span class="one-line from-end">
            <Code of={name} />
          </span>
          <span>{number(count)}</span>
        </a>
      ))}
    </section>
  );
}

export function OverviewPanel({ filter }: { filter: Query }): JSX.Element {
  const { pulse } = useLive();
  const loaded = useLoaded<Overview>(withQuery("overview", filter), { version: pulse.version });
  const denied = (more: Query): Query => ({ ...filter, only: "denied", ...more });
  return (
    <Await loaded={loaded}>
      {(overview) =>
        overview.runs > 0 && (
          <>
            <section class="card overview" aria-label="Overview">
              <dl class="totals">
                {Object.entries({ Runs: overview.runs, Denials: overview.denials, "Files changed": overview.changes }).map(([name, total]) => (
                  <div>
                    <dt>{name}</dt>
                    <dd>{number(total)}</dd>
                  </div>
                ))}
              </dl>
              <Chart overview={overview} />
            </section>
            {overview.denials > 0 && (
              <div class="columns">
                <Ranking title="Denials by agent" counts={overview.agents} filterFor={(agent) => denied({ agent })} />
                <Ranking title="By path" counts={overview.paths} filterFor={(q) => denied({ q })} />
                <Ranking title="By host" counts={overview.hosts} filterFor={(q) => denied({ q })} />
              </div>
            )}
          </>
        )
      }
    </Await>
  );
}
