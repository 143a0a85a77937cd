export type Query = Record<string, string | number | undefined>;

/** What the server refused, or that it could not be reached (status 0). */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly conflicts: { path: string; reason: string }[] = [],
  ) {
    super(message);
  }
}

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text ? `${path}?${text}` : path;
}

/** The path is relative, so it starts with the secret that the page's own does. */
export async function call<T>(method: string, path: string, body?: unknown, signal?: AbortSignal): Promise<T> {
  let response: Response;
  try {
    response = await fetch(`api/${path}`, { method, signal, body: body === undefined ? undefined : JSON.stringify(body) });
  } catch {
    throw new ApiError("The console does not answer. Start it again with sandboxd console, and open the new link.", 0);
  }
  if (response.status === 401) {
    throw new ApiError("This link is from an earlier start. Open the one that sandboxd console printed last.", 401);
  }
  const answer: unknown = await response.json();
  if (!response.ok) {
    const refusal = answer as { error: string; conflicts?: ApiError["conflicts"] };
    throw new ApiError(refusal.error, response.status, refusal.conflicts);
  }
  return answer as T;
}

export function asError(thrown: unknown): ApiError {
  return thrown instanceof ApiError ? thrown : new ApiError(String(thrown), 0);
}
