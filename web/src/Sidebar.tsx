import type { JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { useLive } from "./hooks";
import { link } from "./route";
import { Badge, Choice } from "./ui/Controls";
import { Text } from "./ui/Text";

export const pages = [
  { id: "activity", title: "Activity", icon: "M3 12h4l3-8 4 16 3-8h4" },
  { id: "approvals", title: "Approvals", icon: "M4 5h16v11h-9l-4 4v-4H4zM9 10.5l2 2 4-4" },
  { id: "policies", title: "Policies", icon: "M6 3h8l4 4v14H6zM9 12h6M9 16h6" },
  { id: "guardrails", title: "Guardrails", icon: "M12 3l8 3v6c0 4-3 7-8 9-5-2-8-5-8-9V6z" },
];

function ThemeChoice(): JSX.Element {
  const [theme, setTheme] = useState(() => localStorage.getItem("theme") ?? "");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem("theme", theme);
  }, [theme]);
  return <Choice label="Theme" value={theme} onChange={setTheme} options={[["", "System theme"], ["light", "Light"], ["dark", "Dark"]]} />;
}

export function Sidebar({ page }: { page: string }): JSX.Element {
  const { about, pulse } = useLive();
  return (
    <aside class="sidebar">
      <a class="brand" href={link("activity")}>
        <img src="assets/icon.svg" alt="" width={26} height={26} />
        sandboxd
      </a>
      <nav aria-label="Pages">
        {pages.map(({ id, title, icon }, i) => (
          <a href={link(id)} aria-current={id === page ? "page" : undefined} aria-keyshortcuts={String(i + 1)} title={`${title} (${i + 1})`}>
            <svg viewBox="0 0 24 24" aria-hidden="true">
              <path d={icon} />
            </svg>
            {title}
            {id === "approvals" && pulse.waiting > 0 && <span class="waiting">{pulse.waiting}</span>}
          </a>
        ))}
      </nav>
      <footer>
        <span class="muted">
          <Text of={about.user} /> {about.read_only && <Badge tone="info">read-only</Badge>}
        </span>
        <ThemeChoice />
      </footer>
    </aside>
  );
}
