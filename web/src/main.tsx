import { type JSX, render } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { Activity } from "./activity/Activity";
import { ApiError } from "./api";
import { Approvals } from "./approvals/Approvals";
import { counted } from "./format";
import { Guardrails } from "./guardrails/Guardrails";
import { type Live, LiveContext, useLoaded, useTicks } from "./hooks";
import { Policies } from "./policies/Policies";
import { link, type Route, useRoute } from "./route";
import { Run } from "./run/Run";
import { pages, Sidebar } from "./Sidebar";
import type { About, Pulse } from "./types";
import { Await, Empty, Failure } from "./ui/States";
import { Text } from "./ui/Text";
import { Toast } from "./ui/Toast";

function Page({ route }: { route: Route }): JSX.Element {
  const [broken] = useErrorBoundary() as [unknown, unknown];
  if (broken) return <Failure error={new ApiError("This cannot be shown, as a record has an unexpected shape. sandboxd log may still read it.", 0)} />;
  switch (route.page) {
    case "activity":
      return <Activity query={route.query} />;
    case "runs":
      return <Run runKey={route.item} query={route.query} />;
    case "approvals":
      return <Approvals />;
    case "policies":
      return <Policies query={route.query} />;
    case "guardrails":
      return <Guardrails query={route.query} />;
  }
  return (
    <Empty title="There is no such page">
      <a href={link("activity")}>Go to Activity</a>
    </Empty>
  );
}

/** The digits go to the pages, and / to the search. No key approves anything. */
function useShortcuts(): void {
  useEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const isTyping = event.target instanceof Element && event.target.closest("input, select, textarea, dialog, .editor");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      const page = pages[Number(event.key) - 1];
      if (page) location.hash = link(page.id);
      const search = document.querySelector<HTMLElement>("input[type=search]");
      if (event.key === "/" && search) {
        event.preventDefault();
        search.focus();
      }
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, []);
}

function Console({ live, lost }: { live: Live; lost: ApiError | undefined }): JSX.Element {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const { waiting, loading, records, notes } = live.pulse;
  useShortcuts();
  useEffect(() => {
    document.title = waiting > 0 ? `(${waiting}) sandboxd` : "sandboxd";
  }, [waiting]);
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [route.page, route.item]);

  return (
    <LiveContext.Provider value={live}>
      <Sidebar page={route.page === "runs" ? "activity" : route.page} />
      <main ref={main} tabIndex={-1}>
        <Failure error={lost} />
        {loading && <div class="notice info">Reading the records: {counted(records, "record")} so far.</div>}
        {notes.map((note) => (
          <div class="notice warn">
            <Text of={note} />
          </div>
        ))}
        <Page key={`${route.page}/${route.item}`} route={route} />
      </main>
      <Toast />
    </LiveContext.Provider>
  );
}

function App(): JSX.Element {
  const about = useLoaded<About>("about");
  const pulse = useLoaded<Pulse>("pulse", { version: useTicks(1000) });
  // If the server goes, the page stays, and so does any text that has not been saved.
  const lastPulse = useRef<Pulse | undefined>(undefined);
  lastPulse.current = pulse.data ?? lastPulse.current;
  const known = lastPulse.current;
  return <Await loaded={about}>{(data) => (known ? <Console live={{ about: data, pulse: known }} lost={pulse.error} /> : <Failure error={pulse.error} />)}</Await>;
}

render(<App />, document.body.appendChild(document.createElement("div")));
