// The shapes of the answers that docs/console-api.md describes.

export interface About {
  version: string;
  user: string;
  read_only: boolean;
  workdir: string;
  policies_dir: string;
  home: string;
}

export interface Pulse {
  version: number;
  records: number;
  notes: string[];
  loading: boolean;
  waiting: number;
  approvals: string;
}

export interface RunSummary {
  key: string;
  run_id: string;
  session?: string;
  agent: string;
  user?: string;
  task?: string;
  command: string;
  workdir: string;
  policy_file?: string;
  started: string;
  state: "running" | "ended" | "unfinished";
  exit_code: number;
  reason?: string;
  wall_ms: number;
  denials: number;
  changes: number;
  dry_run?: boolean;
  in_history: boolean;
}

/** One record of any type. A file of records may lack any field. */
export interface RunRecord {
  type: string;
  time: string;
  seq: number;
  kind?: string;
  decision?: string;
  operation?: string;
  target?: string;
  from?: string;
  binary?: string;
  argv?: string[];
  count?: number;
  status?: number;
  policies?: string[];
  reason?: string;
  fix?: string;
  outcome?: string;
  by?: string;
  comment?: string;
  shown?: string;
  exit_code?: number;
  error?: string;
  warnings?: string[];
  repeats?: Record<string, number>;
}

export interface Use {
  name: string;
  count: number;
  requests?: number;
  bytes_sent?: number;
  bytes_received?: number;
}

export interface RunDetail extends RunSummary {
  start?: RunRecord;
  end?: RunRecord;
  violations: RunRecord[];
  programs: Use[];
  hosts: Use[];
  records: number;
}

export interface ChangedFile {
  path: string;
  change: string;
  from?: string;
  directory?: boolean;
  unsaved?: string;
}

export interface Count {
  name: string;
  count: number;
}

export interface Bucket {
  start: string;
  files: number;
  network: number;
  other: number;
}

export interface PolicyChange {
  time: string;
  agent: string;
  policy_file?: string;
  run: string;
}

export interface Overview {
  runs: number;
  denied_runs: number;
  denials: number;
  changes: number;
  bucket_seconds: number;
  buckets: Bucket[];
  agents: Count[];
  paths: Count[];
  hosts: Count[];
  policy_changes: PolicyChange[];
}

export interface ConsoleChange {
  time: string;
  by: string;
  action: string;
  target: string;
  detail?: string;
}

export interface Session {
  name: string;
  state: string;
  workdir?: string;
  last_call?: string;
  commands?: { state: string }[];
}

export interface Approval {
  id: string;
  state: "pending" | "approved" | "remembered" | "granted";
  summary: string;
  detail?: string;
  agent: string;
  user: string;
  workdir: string;
  session?: string;
  run_id?: string;
  command?: string;
  task?: string;
  policies: string[] | null;
  reason: string;
  expires: string;
  until?: string;
  by?: string;
  for?: string;
  policy_file?: string;
  lasts_ms?: number;
  approver: string;
  may_approve: boolean;
}

export interface EditedFile {
  path: string;
  text: string;
  version: string;
}

export interface Draft extends EditedFile {
  rules: EditedFile[];
}

export interface Problem {
  file?: string;
  line?: number;
  column?: number;
  message: string;
  hint?: string;
}

export interface Difference {
  section: string;
  allows: string;
}

export interface Report {
  valid: boolean;
  errors: Problem[];
  warnings: Problem[];
  rules: { paths: number; endpoints: number; cedar: number };
  document?: Record<string, unknown>;
  wider: Difference[];
  narrower: Difference[];
  patch: string;
  stale: boolean;
}

export interface ListedPolicy {
  path: string;
  valid: boolean;
  writable: boolean;
}

export interface Preset {
  name: string;
  kind: string;
  description: string;
  parameters: { name: string; type: string; required: boolean; default?: string; client?: string; env?: string }[];
}

export interface Example {
  id: string;
  for: "policy" | "guardrail";
  title: string;
  description: string;
  values: { name: string; label: string; placeholder: string }[] | null;
}

export interface FilledExample {
  cedar: string;
  yaml: string;
}

export interface Answer {
  decision: string;
  policies: string[] | null;
  reason: string;
  target: string;
  fix?: string;
}

export interface Guardrail extends EditedFile {
  name: string;
  owner: "organisation" | "workspace" | "above";
  error?: string;
  rules: number;
}
