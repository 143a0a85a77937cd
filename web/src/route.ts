// All that says where the user is lies after the # of the address, so a link survives a reload.
import { useEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "./api";

export interface Route {
  page: string;
  item: string;
  query: Record<string, string | undefined>;
}

function current(): Route {
  const address = new URL(`http://console/${location.hash.replace(/^#\/*/, "")}`);
  const [, page = "", item = ""] = address.pathname.split("/");
  return { page: page || "activity", item, query: Object.fromEntries(address.searchParams) };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}

export function link(path: string, query: Query = {}): string {
  return `#/${withQuery(path, query)}`;
}

/** Changes some of the page's parameters, without a new entry for the Back button. */
export function setQuery(changes: Query): void {
  const { page, item, query } = current();
  location.replace(link(item ? `${page}/${item}` : page, { ...query, ...changes }));
}
