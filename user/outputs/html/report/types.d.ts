// What data.c and data_sites.c write, and as much of dygraphs as the report uses.

type Figure = number | null;

interface ReportData {
  gate: Gate | null;
  layer_names: LayerName[];
  charge_rows: { name: string; field: string; label: string; reclaimable: string }[];
  runs: Run[];
}

interface Gate {
  command: string;
  status: number;
  outcome: string;
  checks: Check[];
  notes: string[];
}

interface Check {
  check: string;
  status: number;
  tag: string;
  text: string;
  remedy: string | null;
  culprits: { charge: string; title: string; frames: string[]; cut: boolean }[];
}

interface Run {
  label: string | null;
  host: string;
  start_unix_s: number;
  recorded: boolean; // the user has a recording of it
  caveat: string | null;
  omitted_processes: number;
  groups: Group[];
  processes: Process[];
}

interface Finding { cause: string; bytes: Figure; message: string; remedy: string | null }

// A cause that is over, as its finding was when largest.
interface Episode extends Finding { verdict: string; time_s: number; first_s: number; last_s: number }

interface Judged {
  time_s: number;
  verdict: string;
  finding: string | null;
  remedy: string | null;
  findings: Finding[] | null;
}

interface Member {
  pid: number;
  comm: string;
  cmdline: string | null;
  rss_bytes: Figure;
  pss_bytes: Figure;
  private_bytes: Figure;
  growth_bytes_per_s: Figure;
  verdict: string;
  differs: boolean;
}

interface Group extends Judged {
  kind: string;
  name: string;
  leads: boolean;
  at_peak: boolean;
  processes: Figure;
  pss_bytes: Figure;
  pss_error_bytes: Figure;
  private_bytes: Figure;
  charged_bytes: Figure;
  limit_bytes: Figure;
  working_set_bytes: Figure;
  time_to_limit_s: Figure;
  time_to_limit_error_s: Figure;
  oom_kills: Figure;
  ledger: Record<string, Figure> | null;
  holders: { row: string; pid: Figure; name: string; bytes: number }[];
  members: Member[];
  timeline: Timeline;
}

interface Content {
  type: string | null;
  heap: string;
  block_bytes: number;
  blocks: number;
  bytes: number;
  error_bytes: number;
  growth_bytes: Figure;
  growth_span_s: number;
  time_s: number;
}

interface LayerName { key: string; label: string; field: CensusFigure; help: string }

interface Process extends Judged {
  id: number;
  pid: number;
  ppid: Figure;
  cmdline: string | null;
  comm: string;
  title: string;
  state: string;
  exit_status: Figure;
  signal: Figure;
  source: string;
  finding: string;
  problem: string | null;
  episodes: Episode[];
  earlier: string | null;
  headroom: string | null;
  warnings: string[];
  balance_bytes: Figure;
  balance_error_bytes: Figure;
  peak_balance_bytes: Figure;
  peak_balance_error_bytes: Figure;
  shown_peak_error_bytes: number;
  allocator_bytes: Figure;
  allocs: Figure;
  allocated_bytes: Figure;
  rss_bytes: Figure;
  peak_rss_bytes: Figure;
  reserved_bytes: Figure;
  peak_unreserved_bytes: Figure;
  peak_unreserved_time_s: Figure;
  growth_bytes_per_s: Figure;
  cgroup_limit_bytes: Figure;
  outside_rss: Record<string, Figure>;
  descriptors: { kind: string; name: string; count: number; bytes: number }[];
  runtime: Runtime | null;
  contents: Content[] | null;
  allocators: { name: string; path: string; covered: boolean; use: string }[];
  heaps: { name: string; time_s: number; allocator_bytes: Figure; reason: string | null }[];
  audit: { status: string; windows: number; detail: string | null };
  timeline: Timeline;
  annotations: Annotation[];
  omitted_annotations: number;
  layers: Layers[];
  censuses: Census[];
  profile: Profile;
}

interface Runtime {
  name: string;
  version: string | null;
  reason: string | null;
  heap_limit_bytes: Figure;
  room_bytes: Figure;
}

interface Timeline {
  balance_name: string;
  times: number[];
  curves: Record<string, Figure[] | undefined>;
  pools: { name: string; limit_bytes: Figure; values: Figure[] }[];
  bucket_s: number;
  lacks_pools: boolean;
}

interface Annotation { time_s: number; kind: string; text: string }
interface Layers { time_s: number; measured: boolean; follows: boolean; bytes: Figure[] }

type CensusFigure = `${'rss' | 'live' | 'slack' | 'retained' | 'other_anon' | 'file' | 'shmem'
  | 'own' | 'unsplit' | 'untouched' | 'swapped' | 'lazy_free' | 'huge_page' | 'rounding'
  | 'pinned' | 'stack' | 'thread_cache' | 'trimmable'}_bytes`;

interface Census extends Record<CensusFigure, Figure> {
  label: string;
  time_s: number;
  source: string;
  allocator: string;
  classes: { block_bytes: number; blocks: number; used_bytes: number; held_bytes: number }[];
  mappings: { start: string; name: string; resident_bytes: number }[];
  regions: Region[];
  files: Region[];
  pins: { title: string; live_bytes: number; pinned_bytes: number }[];
}

interface Region {
  name: string;
  bytes: number;
  count: Figure;
  used_bytes: Figure;
  limit_bytes: Figure;
  growth_bytes_per_s: Figure;
}

type Weight = 'live_bytes' | 'growth_bytes' | 'allocated_bytes';

type SiteFigures = [live: number, error: number, blocks: number, allocated: Figure, growth: Figure,
  resident: Figure, ageS: number];

interface Site {
  title: string;
  kind: string;
  stack: number[]; // places in the profile's frames, innermost first
  cut: boolean;
  figures: (SiteFigures | null)[]; // for each snapshot; null where it is not listed
}

interface Snapshot {
  time_s: number;
  growth_span_s: number;
  sample_bytes: number;
  lost_samples: number;
  since_attach: boolean;
  mappings_since_attach: boolean;
  inferred: boolean;
  omitted: Record<Weight, number>;
}

interface Profile {
  snapshots: Snapshot[];
  last: number; // places in snapshots
  peak: number;
  omitted_sites: number;
  sites: Site[];
  frames: [name: string, place: string][];
}

type Span = [startS: number, endS: number];

interface Area { x: number; y: number; w: number; h: number }

declare class Dygraph {
  constructor(container: HTMLElement, rows: Figure[][], options: object);
  updateOptions(options: object): void;
  xAxisRange(): [number, number];
  toDataXCoord(x: number): number;
  toDomXCoord(x: number): number;
  toDomYCoord(y: number): number;
  setSelection(row: number): void;
  clearSelection(): void;
  destroy(): void;
}
