// What data.c and data_sites.c write, and as much of dygraphs as the report uses.

type Figure = number | null;

interface ReportData {
  host: string;
  start_unix_s: number;
  caveat: string | null;
  omitted_processes: number;
  layer_names: LayerName[];
  processes: Process[];
}

interface LayerName { key: string; label: string; field: CensusFigure; help: string }

interface Process {
  time_s: number;
  pid: number;
  comm: string;
  title: string;
  state: string;
  exit_status: Figure;
  signal: Figure;
  source: string;
  verdict: string;
  finding: string;
  earlier: string | null;
  remedy: string | null;
  headroom: string | null;
  warnings: string[];
  balance_bytes: Figure;
  balance_error_bytes: Figure;
  peak_balance_bytes: Figure;
  peak_balance_error_bytes: Figure;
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
  allocators: { name: string; path: string; covered: boolean; use: string }[];
  heaps: { name: string; time_s: number; allocator_bytes: Figure; reason: string | null }[];
  audit: { status: string; windows: number; detail: string | null };
  timeline: Timeline;
  annotations: Annotation[];
  omitted_annotations: number;
  layers: Layers[];
  censuses: Census[];
  snapshots: Snapshot[];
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
  | 'pinned' | 'stack' | 'trimmable'}_bytes`;

interface Census extends Record<CensusFigure, Figure> {
  label: string;
  time_s: number;
  source: string;
  allocator: string;
  classes: { block_bytes: number; blocks: number; used_bytes: number; held_bytes: number }[];
  mappings: { start: string; name: string; resident_bytes: number }[];
  pins: { title: string; live_bytes: number; pinned_bytes: number }[];
}

type Weight = 'live_bytes' | 'growth_bytes' | 'allocated_bytes';

interface Site extends Record<Weight, Figure> {
  title: string;
  kind: string;
  live_blocks: number;
  error_bytes: number;
  age_s: number;
  stack: number[]; // places in the snapshot's frames, innermost first
}

interface Snapshot {
  label: string;
  time_s: number;
  growth_span_s: number;
  sample_bytes: number;
  lost_samples: number;
  since_attach: boolean;
  omitted_sites: number;
  omitted: Record<Weight, number>;
  sites: Site[];
  frames: [name: string, place: string][];
}

interface Area { x: number; y: number; w: number; h: number }

declare class Dygraph {
  static defaultInteractionModel: object;
  constructor(container: HTMLElement, rows: Figure[][], options: object);
  updateOptions(options: object): void;
  xAxisRange(): [number, number];
  toDomXCoord(x: number): number;
  toDomYCoord(y: number): number;
  setSelection(row: number): void;
  clearSelection(): void;
  destroy(): void;
}
