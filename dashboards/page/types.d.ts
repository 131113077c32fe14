// What the page reads. A Finding is a line of --json output; see ../schema/output.schema.json.

interface Frame {
  address?: string;
  offset?: string;
  module?: string;
  function?: string;
  file?: string;
  line?: number;
  python?: boolean;
}

interface Actor {
  host?: string;
  pid?: number;
  tid?: number;
  thread?: string;
  comm?: string;
  rank?: number;
  job?: string;
  container?: string;
}

interface Step extends Actor {
  fn?: string;
  action?: string;
  detail?: string;
  time?: string;
  handle?: string;
  ret?: number | string;
  stack?: Frame[];
  stack_truncated?: boolean;
}

interface Crash {
  signal?: number;
  signal_name?: string;
  address?: string;
  address_state?: string;
  mapping?: { start?: string; end?: string; permissions?: string; name?: string };
  handled?: boolean;
  in_flight?: Step[];
  recent?: Step[];
  failed?: Step[];
  earlier?: Step[];
}

interface Finding extends Step {
  kind: string;
  severity: string;
  confidence?: string;
  library?: string;
  reason?: string;
  message?: string;
  hint?: string;
  history?: Step[];
  crash?: Crash;
  /** Set where the page had no room for all of it. */
  clipped?: boolean;
}

/** The findings of one kind and call site in one job. */
interface Group {
  id: string;
  count: number;
  processes: number;
  /** Runs of ranks, each as first and last. */
  ranks: [number, number][];
  hosts: string[];
  host_count: number;
  /** Never empty, but may be fewer than `count`. */
  findings: Finding[];
}

interface Library {
  library: string;
  path?: string;
  build_id?: string;
  version?: string;
  loads: number;
}

/** Columns of equal length. `at` is nanoseconds since `start`, or counts events if there is no `start`. */
interface Activity {
  start?: string;
  at: number[];
  calls: number[];
  handles: Record<string, number[]>;
  allocated: Record<string, number[]>;
  pinned: Record<string, number[]>;
}

interface Totals {
  calls: number;
  lost: number;
  errors: number;
  warnings: number;
  suppressed: number;
  repeats: number;
}

interface ReportData {
  title: string;
  totals: Totals;
  /** Caveats about the input, as sentences. */
  notes: string[];
  groups: Group[];
  /** Findings that are in none of `groups`. */
  omitted: number;
  libraries: Library[];
  /** Checkpoints, restores and exits of the processes in `groups`. */
  milestones: Step[];
  activity: Activity;
  /** From the daemon: changes when `groups` does. */
  revision?: string;
}

type Phase =
  | "created" | "shared" | "released" | "checkpointed" | "restored" | "misused" | "crashed" | "exited" | "call";

interface Mark {
  step: Step;
  phase: Phase;
  label: string;
  /** Part of the handle's own history. */
  life: boolean;
  /** Drawn small. */
  minor: boolean;
  fault: boolean;
}

interface Lane {
  level: "host" | "process" | "thread";
  label: string;
  marks: Mark[];
}

interface Filters {
  search: string;
  severity: string;
  kind: string;
  library: string;
}
