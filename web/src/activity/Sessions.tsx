import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../api";
import { ago, counted } from "../format";
import { type Loaded, useAction, useLive, useLoaded, useTicks } from "../hooks";
import { link } from "../route";
import type { Session } from "../types";
import { Badge } from "../ui/Controls";
import { Dialog } from "../ui/Dialog";
import { Text } from "../ui/Text";
import { toast } from "../ui/Toast";

export function useSessions(): Loaded<{ sessions: Session[] }> {
  return useLoaded("sessions", { version: useTicks(3000) });
}

export function StopSession({ name, onStopped }: { name: string; onStopped: () => void }): JSX.Element | null {
  const [asking, setAsking] = useState(false);
  const action = useAction();
  if (useLive().about.read_only) return null;
  const stop = (): void =>
    action.run(async () => {
      await call("DELETE", `sessions/${encodeURIComponent(name)}`);
      toast(`Stopped the session ${name}.`);
      setAsking(false);
      onStopped();
    });
  return (
    <>
      <button onClick={() => setAsking(true)}>Stop session</button>
      {asking && (
        <Dialog title={<Text of={`Stop the session ${name}?`} />} confirm="Stop it" dangerous action={action} onConfirm={stop} onClose={() => setAsking(false)}>
          <p>Its processes are killed, and its private HOME and TMPDIR are removed. What it changed in the workdir stays, and can still be undone.</p>
        </Dialog>
      )}
    </>
  );
}

export function Sessions(): JSX.Element | null {
  const { data, reload } = useSessions();
  if (!data?.sessions.length) return null;
  return (
    <section class="card rows" aria-label="Sessions">
      {data.sessions.map(({ name, state, workdir, last_call, commands = [] }) => (
        <div class="row" key={name}>
          <Badge tone={state === "running" ? "info" : "warn"}>{state === "running" ? "session" : state}</Badge>
          <a href={link("activity", { session: name })}>
            <Text of={name} />
          </a>
          <span class="muted small one-line grow">
            {last_call && <Text of={`${counted(commands.filter((command) => command.state !== "ended").length, "command")} running · last call ${ago(last_call)} · ${workdir ?? ""}`} />}
          </span>
          <StopSession name={name} onStopped={reload} />
        </div>
      ))}
    </section>
  );
}
