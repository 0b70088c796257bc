-- Version 1 of a recording, which docs/reference/recordings.md describes. NULL is "not measured", and
-- times are seconds from recording.start_unix_s.

CREATE TABLE recording (
	id INTEGER PRIMARY KEY,
	accountd_version TEXT, host TEXT, start_unix_s REAL, interval_s REAL,
	complete INTEGER, lost_readings INTEGER
);

-- Each process as it last stood, with the five lists that follow.
CREATE TABLE processes (
	id INTEGER PRIMARY KEY,
	pid INTEGER, ppid INTEGER, image INTEGER, image_start_s REAL, comm TEXT, cgroup TEXT,
	role TEXT, state TEXT, end_code INTEGER, end_order INTEGER, first_seen_s REAL, source TEXT,
	inherited_bytes INTEGER, peak_unreserved_bytes INTEGER, peak_unreserved_time_s REAL,
	verdict TEXT, finding TEXT, remedy TEXT,
	ledger_id INTEGER, first_snapshot_id INTEGER, largest_snapshot_id INTEGER,
	last_snapshot_id INTEGER
);

CREATE TABLE pools (
	process_id INTEGER, name TEXT, reserved_bytes INTEGER, peak_bytes INTEGER,
	limit_bytes INTEGER, underflows INTEGER, overruns INTEGER, external INTEGER
);
CREATE INDEX pools_by_process ON pools (process_id);

CREATE TABLE shares (process_id INTEGER, name TEXT, balance_bytes INTEGER);
CREATE INDEX shares_by_process ON shares (process_id);

CREATE TABLE allocators (
	process_id INTEGER, name TEXT, prefix TEXT, path TEXT, use TEXT, covered INTEGER
);
CREATE INDEX allocators_by_process ON allocators (process_id);

CREATE TABLE heaps (
	process_id INTEGER, time_s REAL, took_s REAL, name TEXT, path TEXT,
	allocator_bytes INTEGER, error_bytes INTEGER, reason TEXT
);
CREATE INDEX heaps_by_process ON heaps (process_id);

CREATE TABLE warnings (process_id INTEGER, time_s REAL, key TEXT, text TEXT, effect TEXT);
CREATE INDEX warnings_by_process ON warnings (process_id);

-- The two largest tables have no index, so that a commit only appends, however many processes
-- are watched.
CREATE TABLE readings (
	id INTEGER PRIMARY KEY,
	process_id INTEGER, time_s REAL, source TEXT,
	balance_bytes INTEGER, balance_error_bytes INTEGER, peak_balance_bytes INTEGER,
	allocator_bytes INTEGER, allocs INTEGER, frees INTEGER, allocated_bytes INTEGER,
	allocs_per_s INTEGER, allocated_bytes_per_s INTEGER,
	rss_bytes INTEGER, rss_anon_bytes INTEGER, rss_file_bytes INTEGER, rss_shmem_bytes INTEGER,
	peak_rss_bytes INTEGER, reserved_bytes INTEGER, unreserved_bytes INTEGER, gap_bytes INTEGER,
	growth_bytes_per_s INTEGER, cgroup_limit_bytes INTEGER
);

CREATE TABLE pool_readings (
	reading_id INTEGER, name TEXT, reserved_bytes INTEGER, limit_bytes INTEGER
);

CREATE TABLE marks (
	process_id INTEGER, time_s REAL, iteration INTEGER, balance_bytes INTEGER,
	external INTEGER, label TEXT
);
CREATE INDEX marks_by_process ON marks (process_id);

CREATE TABLE events (process_id INTEGER, time_s REAL, kind TEXT, text TEXT);
CREATE INDEX events_by_process ON events (process_id);

CREATE TABLE audits (
	process_id INTEGER, time_s REAL, status TEXT, windows INTEGER, mismatched_windows INTEGER,
	shim_calls INTEGER, probe_calls INTEGER, detail TEXT
);
CREATE INDEX audits_by_process ON audits (process_id);

CREATE TABLE ledgers (
	id INTEGER PRIMARY KEY,
	process_id INTEGER, time_s REAL, cpu_s REAL, source TEXT, allocator TEXT, rss_bytes INTEGER,
	live_bytes INTEGER, slack_bytes INTEGER, retained_bytes INTEGER, other_anon_bytes INTEGER,
	file_bytes INTEGER, shmem_bytes INTEGER, own_bytes INTEGER,
	untouched_bytes INTEGER, swapped_bytes INTEGER, lazy_free_bytes INTEGER,
	huge_page_bytes INTEGER, rounding_bytes INTEGER, pinned_bytes INTEGER, stack_bytes INTEGER,
	trimmable_bytes INTEGER
);
CREATE INDEX ledgers_by_process ON ledgers (process_id);

CREATE TABLE ledger_classes (
	ledger_id INTEGER, block_bytes INTEGER, blocks INTEGER, used_bytes INTEGER,
	held_bytes INTEGER
);
CREATE INDEX classes_by_ledger ON ledger_classes (ledger_id);

CREATE TABLE ledger_mappings (ledger_id INTEGER, start INTEGER, resident_bytes INTEGER, name TEXT);
CREATE INDEX mappings_by_ledger ON ledger_mappings (ledger_id);

CREATE TABLE ledger_pins (
	ledger_id INTEGER, stack_id INTEGER, live_bytes INTEGER, pinned_bytes INTEGER
);
CREATE INDEX pins_by_ledger ON ledger_pins (ledger_id);

CREATE TABLE snapshots (
	id INTEGER PRIMARY KEY,
	process_id INTEGER, time_s REAL, growth_span_s REAL, sample_bytes INTEGER,
	lost_samples INTEGER
);

CREATE TABLE sites (
	snapshot_id INTEGER, stack INTEGER, stack_id INTEGER, kind TEXT, live_bytes INTEGER,
	live_blocks INTEGER, error_bytes INTEGER, growth_bytes INTEGER, allocated_bytes INTEGER,
	age_s REAL
);
CREATE INDEX sites_by_snapshot ON sites (snapshot_id);

-- A stack and a frame are each stored once, under a hash of their content.
CREATE TABLE stack_frames (stack INTEGER, depth INTEGER, frame_id INTEGER);
CREATE INDEX frames_by_stack ON stack_frames (stack);

CREATE TABLE frames (
	id INTEGER PRIMARY KEY,
	function TEXT, file TEXT, line INTEGER, module TEXT, build_id TEXT, offset INTEGER,
	inlined INTEGER, wrapper INTEGER
);
