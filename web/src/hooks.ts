import { createContext } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asError, call } from "./api";
import type { About, Pulse } from "./types";

export interface Live {
  about: About;
  pulse: Pulse;
}

export const LiveContext = createContext<Live | undefined>(undefined);

export function useLive(): Live {
  const live = useContext(LiveContext);
  if (!live) throw new Error("the page has not loaded yet");
  return live;
}

export interface Loaded<T> {
  data?: T;
  error?: ApiError;
  /** The data answers an earlier question, and the new one is on its way. */
  outdated: boolean;
  reload: () => void;
}

interface LoadOptions {
  /** Makes it a POST, which is sent once typing pauses. */
  body?: unknown;
  /** Asks the same again whenever it changes. */
  version?: unknown;
}

const typingPause = 250;

/** Fetches a route, and keeps the last answer on show until the next has come. */
export function useLoaded<T>(path: string | undefined, { body, version }: LoadOptions = {}): Loaded<T> {
  const question = JSON.stringify([path, body]);
  const [state, setState] = useState<{ question?: string; data?: T; error?: ApiError }>({});
  const [attempt, setAttempt] = useState(0);
  // A slow answer is not given up for a newer version, or a busy machine would never show one.
  const busy = useRef(false);
  const [shownVersion, setShownVersion] = useState(version);
  useEffect(() => {
    if (!busy.current) setShownVersion(version);
  }, [version, state]);

  useEffect(() => {
    if (path === undefined) return undefined;
    const request = new AbortController();
    const settle = (outcome: { data?: T; error?: ApiError }): void => {
      if (request.signal.aborted) return;
      busy.current = false;
      setState({ question, ...outcome });
    };
    const send = (): void => {
      call<T>(body === undefined ? "GET" : "POST", path, body, request.signal).then(
        (data) => settle({ data }),
        (thrown: unknown) => settle({ error: asError(thrown) }),
      );
    };
    busy.current = true;
    const timer = setTimeout(send, body !== undefined && state.question ? typingPause : 0);
    return () => {
      clearTimeout(timer);
      request.abort();
    };
  }, [question, shownVersion, attempt]);

  return { data: state.data, error: state.error, outdated: state.question !== question, reload: () => setAttempt((n) => n + 1) };
}

export interface Action {
  busy: boolean;
  error?: ApiError;
  run: (work: () => Promise<void>) => void;
}

/** Runs what a button starts, and keeps its failure for showing. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: ApiError }>({ busy: false });
  const run = (work: () => Promise<void>): void => {
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (thrown: unknown) => setState({ busy: false, error: asError(thrown) }),
    );
  };
  return { ...state, run };
}

/** Counts the intervals that have passed. */
export function useTicks(milliseconds: number): number {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((n) => n + 1), milliseconds);
    return () => clearInterval(timer);
  }, [milliseconds]);
  return ticks;
}

/** Follows a value once it has stopped changing. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), typingPause);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
