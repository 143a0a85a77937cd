import type { JSX } from "preact";
import { StopSession, useSessions } from "../activity/Sessions";
import { Outcome } from "../activity/RunTable";
import { baseName, bytes, counted, dateAndTime, duration } from "../format";
import { useLive, useLoaded } from "../hooks";
import { link, type Route, setQuery } from "../route";
import type { RunDetail, Use } from "../types";
import { Facts, PageHead, Tabs } from "../ui/Controls";
import { Await, Empty } from "../ui/States";
import { Code, Text } from "../ui/Text";
import { Files } from "./Files";
import { Timeline } from "./Timeline";
import { Undo } from "./Undo";
import { Violations } from "./Violations";

function Uses({ uses, none, describe }: { uses: Use[]; none: string; describe: (use: Use) => string }): JSX.Element {
  if (uses.length === 0) return <Empty title={none} />;
  return (
    <div class="rows">
      {uses.map((use) => (
        <div class="row">
          <span class="grow">
            <Code of={use.name} />
          </span>
          <span class="muted small">{describe(use)}</span>
        </div>
      ))}
    </div>
  );
}

function describeHost({ count, requests, bytes_sent = 0, bytes_received = 0 }: Use): string {
  const parts = [counted(count, "connection"), requests && counted(requests, "request"), `${bytes(bytes_sent)} sent`, `${bytes(bytes_received)} received`];
  return parts.filter(Boolean).join(" · ");
}

function About({ run }: { run: RunDetail }): JSX.Element {
  const { session, policy_file, task } = run;
  return (
    <section class="card padded">
      <pre class="command">
        <Text of={run.start?.argv?.join(" ") ?? run.command} lines />
      </pre>
      <Facts
        of={[
          ["Task", task && <Text of={task} />],
          ["Agent", <Text of={run.user ? `${run.agent}, run by ${run.user}` : run.agent} />],
          ["Session", session && <a href={link("activity", { session })}><Text of={session} /></a>],
          ["Started", dateAndTime(run.started)],
          ["Took", run.wall_ms > 0 && duration(run.wall_ms)],
          ["Policy", policy_file && <a href={link("policies", { file: policy_file })}><Text of={baseName(policy_file)} /></a>],
          ["Workdir", <Code of={run.workdir} />],
        ]}
      />
      {[run.end?.error, ...(run.start?.warnings ?? [])].filter(Boolean).map((text) => (
        <div class="notice warn">
          <Text of={text} />
        </div>
      ))}
    </section>
  );
}

function Shown({ run, query }: { run: RunDetail; query: Route["query"] }): JSX.Element {
  const sessions = useSessions();
  const liveSession = sessions.data?.sessions.find(({ name, state, workdir }) => name === run.session && state === "running" && workdir === run.workdir)?.name;
  const mayHaveChanged = run.changes > 0 || !run.start;
  const tab = query.tab ?? (run.violations.length > 0 ? "denials" : mayHaveChanged ? "files" : "timeline");
  const tabs = [
    { id: "denials", title: "Denials", count: run.violations.length },
    { id: "files", title: "Changed files", count: run.start && run.changes < 10_000 ? run.changes : undefined },
    { id: "timeline", title: "Timeline" },
    { id: "programs", title: "Programs", count: run.programs.length },
    { id: "hosts", title: "Hosts", count: run.hosts.length },
  ];
  return (
    <>
      <PageHead title={<>Run <Text of={run.run_id} /> <Outcome run={run} /></>}>
        {liveSession && <StopSession name={liveSession} onStopped={sessions.reload} />}
        {mayHaveChanged && <Undo run={run} />}
      </PageHead>
      <About run={run} />
      <section class="card">
        <Tabs label="What the run did" tabs={tabs} current={tab} onChange={(id) => setQuery({ tab: id, offset: undefined, q: undefined })} />
        <div role="tabpanel">
          {tab === "denials" && <Violations run={run} liveSession={liveSession} />}
          {tab === "files" && <Files run={run} query={query} />}
          {tab === "timeline" && <Timeline run={run} query={query} />}
          {tab === "programs" && <Uses uses={run.programs} none="No program was started" describe={({ count }) => counted(count, "time")} />}
          {tab === "hosts" && <Uses uses={run.hosts} none="No host was reached" describe={describeHost} />}
        </div>
      </section>
    </>
  );
}

export function Run({ runKey, query }: { runKey: string; query: Route["query"] }): JSX.Element {
  const loaded = useLoaded<RunDetail>(`runs/${runKey}`, { version: useLive().pulse.version });
  return (
    <>
      <a class="back" href={link("activity")}>
        ← Activity
      </a>
      <Await loaded={loaded}>{(run) => <Shown run={run} query={query} />}</Await>
    </>
  );
}
