import type { ComponentChildren, JSX } from "preact";
import type { ApiError } from "../api";
import type { Loaded } from "../hooks";
import { Code, Text } from "./Text";

export function Failure({ error, retry }: { error: ApiError | undefined; retry?: () => void }): JSX.Element | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <div>
        <Text of={error.conflicts.length > 0 ? "Nothing was changed, since these would be lost:" : error.message} lines />
        {error.conflicts.map(({ path, reason }) => (
          <div>
            <Code of={path} /> <Text of={reason} />
          </div>
        ))}
      </div>
      {retry && <button onClick={retry}>Try again</button>}
    </div>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

/** Shows what has been fetched, or else that it is on its way or has failed. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => ComponentChildren }): JSX.Element {
  if (loaded.error) return <Failure error={loaded.error} retry={loaded.reload} />;
  if (loaded.data === undefined) {
    return (
      <div class="loading" role="status">
        Loading…
      </div>
    );
  }
  return <>{children(loaded.data)}</>;
}
