import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "../api";
import { useLive, useLoaded, useSettled } from "../hooks";
import { link, type Route, setQuery } from "../route";
import type { RunSummary } from "../types";
import { Choice, PageHead, Pager } from "../ui/Controls";
import { Await, Empty } from "../ui/States";
import { History } from "./History";
import { OverviewPanel } from "./Overview";
import { RunTable } from "./RunTable";
import { Sessions } from "./Sessions";

const pageSize = 50;

const periods: [string, string][] = [["", "All time"], ["1h", "Last hour"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"], ["30d", "Last 30 days"]];
const outcomes: [string, string][] = [["", "All runs"], ["denied", "With denials"], ["changed", "With changes"], ["failed", "Failed"], ["running", "Running"]];

function Search({ text }: { text: string }): JSX.Element {
  const [typed, setTyped] = useState(text);
  const settled = useSettled(typed);
  useEffect(() => {
    if (text !== settled) setTyped(text);
  }, [text]);
  useEffect(() => {
    if (text !== settled) setQuery({ q: settled, offset: undefined });
  }, [settled]);
  return <input type="search" aria-label="Search runs" placeholder="Search commands, paths and hosts  ( / )" value={typed} onInput={(event) => setTyped(event.currentTarget.value)} />;
}

function Filters({ query }: { query: Route["query"] }): JSX.Element {
  const { pulse } = useLive();
  const known = useLoaded<Record<"agents" | "sessions" | "workdirs", string[]>>("filters", { version: pulse.version }).data;
  const choice = (name: string, label: string, options: (string | [string, string])[]): JSX.Element => (
    <Choice label={label} value={query[name]} options={options} onChange={(value) => setQuery({ [name]: value, offset: undefined })} />
  );
  return (
    <div class="filters" role="search">
      <Search text={query.q ?? ""} />
      {choice("only", "Outcome", outcomes)}
      {choice("agent", "Agent", [["", "All agents"], ...(known?.agents ?? [])])}
      {choice("session", "Session", [["", "All sessions"], ...(known?.sessions ?? [])])}
      {choice("workdir", "Workdir", [["", "All workdirs"], ...(known?.workdirs ?? [])])}
      {choice("since", "Period", periods)}
    </div>
  );
}

function NoRuns({ filtered }: { filtered: boolean }): JSX.Element {
  if (filtered) {
    return (
      <Empty title="No run matches">
        <a href={link("activity")}>Clear the filters</a>
      </Empty>
    );
  }
  return (
    <Empty title="Nothing has run yet">
      <p>Run something in a project, and it appears here at once:</p>
      <code>sandboxd run -- make test</code>
    </Empty>
  );
}

export function Activity({ query }: { query: Route["query"] }): JSX.Element {
  const { pulse } = useLive();
  const filter: Query = { q: query.q, only: query.only, agent: query.agent, session: query.session, workdir: query.workdir, since: query.since };
  const offset = Number(query.offset) || 0;
  const page = useLoaded<{ runs: RunSummary[]; total: number }>(withQuery("runs", { ...filter, offset, limit: pageSize }), { version: pulse.version });
  return (
    <>
      <PageHead title="Activity" about="What your agents did, and what they were refused." />
      <Filters query={query} />
      <OverviewPanel filter={filter} />
      <Sessions />
      <section class="card" aria-label="Runs">
        <Await loaded={page}>
          {({ runs, total }) => (
            <>
              {total === 0 ? <NoRuns filtered={Object.values(filter).some(Boolean)} /> : <RunTable runs={runs} />}
              <Pager offset={offset} size={pageSize} total={total} onChange={(next) => setQuery({ offset: next || undefined })} />
            </>
          )}
        </Await>
      </section>
      <History />
    </>
  );
}
