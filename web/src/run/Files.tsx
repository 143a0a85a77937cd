import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api";
import { within } from "../format";
import { useLoaded, useSettled } from "../hooks";
import { type Route, setQuery } from "../route";
import type { ChangedFile, RunDetail } from "../types";
import { Badge, Pager, type Tone } from "../ui/Controls";
import { Diff } from "../ui/Diff";
import { Await, Empty } from "../ui/States";
import { Code, Text } from "../ui/Text";
import { Undo } from "./Undo";

// A run can change tens of thousands of files, so the list comes in pages, and a diff only when it is opened.
const pageSize = 100;
const openAtFirst = 5;

const tones: Record<string, Tone> = { created: "good", deleted: "bad", modified: "warn", renamed: "info" };

function FileDiff({ run, file }: { run: RunDetail; file: ChangedFile }): JSX.Element {
  const loaded = useLoaded<{ patch: string }>(file.directory ? undefined : withQuery(`runs/${run.key}/diff`, { path: file.path }));
  return (
    <>
      {!file.directory && <Await loaded={loaded}>{({ patch }) => patch && <Diff text={patch} withoutHeader />}</Await>}
      <div class="row">
        <span class="grow muted small">{file.unsaved && <Text of={`This cannot be undone: ${file.unsaved}.`} />}</span>
        {!file.unsaved && <Undo run={run} path={file.path} />}
      </div>
    </>
  );
}

function File({ run, file, startsOpen }: { run: RunDetail; file: ChangedFile; startsOpen: boolean }): JSX.Element {
  const [open, setOpen] = useState(startsOpen);
  return (
    <details class="file" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Badge tone={tones[file.change]}>{file.change}</Badge> {file.from && <><Code of={within(run.workdir, file.from)} /> → </>}
        <Code of={within(run.workdir, file.path) + (file.directory ? "/" : "")} />
      </summary>
      {open && <FileDiff run={run} file={file} />}
    </details>
  );
}

export function Files({ run, query }: { run: RunDetail; query: Route["query"] }): JSX.Element {
  const offset = Number(query.offset) || 0;
  const q = useSettled(query.q);
  const path = withQuery(`runs/${run.key}/files`, { q, offset, limit: pageSize });
  const loaded = useLoaded<{ files: ChangedFile[]; total: number; undo_complete: boolean }>(run.in_history ? path : undefined, { version: run.records });
  if (!run.in_history) {
    return (
      <Empty title="Its changes are not kept here">
        <p>This run is known only from a file of records. The timeline names the files that it changed.</p>
      </Empty>
    );
  }
  return (
    <Await loaded={loaded}>
      {({ files, total, undo_complete }) => (
        <>
          {(total > openAtFirst || query.q !== undefined || q !== undefined) && (
            <div class="row">
              <input type="search" class="grow" aria-label="Filter files" placeholder="Filter by path" defaultValue={query.q} onInput={(event) => setQuery({ q: event.currentTarget.value, offset: undefined })} />
            </div>
          )}
          {!undo_complete && <div class="notice warn">Not all that this run replaced was kept, so it cannot be undone in full.</div>}
          {total === 0 && <Empty title={q ? "No changed file matches" : "No file was changed"} />}
          {files.map((file, i) => (
            <File key={file.path} run={run} file={file} startsOpen={i < openAtFirst && !file.directory} />
          ))}
          <Pager offset={offset} size={pageSize} total={total} onChange={(next) => setQuery({ offset: next || undefined })} />
        </>
      )}
    </Await>
  );
}
