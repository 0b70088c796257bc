#include "recording/tables.h"

/* ROW is the struct of the table being described. */
/* clang-format off */
#define DESCRIBED(name, member, type, names, zero) \
	{ name, COLUMN_##type, offsetof(ROW, member), sizeof(((ROW *)0)->member), names, zero }
#define NAMED(name, member, type, names) DESCRIBED(name, member, type, names, false)
#define ZERO_IF_LACKING(name, member, type, names) DESCRIBED(name, member, type, names, true)
#define COLUMN(member, type) NAMED(#member, member, type, NULL)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name cannot have them */
#define WITHIN(part, member, type) NAMED(#member, part.member, type, NULL)
#define TABLE(name, owner, flags, ...) \
	{ name, owner, sizeof(ROW), flags, (const struct column[]){ __VA_ARGS__, { 0 } } }
/* clang-format on */

/* These names are part of the stored format, whatever the enums come to be called. */
static const char *const roles[] = {
	[ROLE_NAMED] = "named",		  [ROLE_LAUNCHED] = "launched",
	[ROLE_DESCENDANT] = "descendant", [ROLE_CHOSEN] = "chosen",
	[ROLE_OPENED] = "opened",	  [ROLE_HOST] = "host",
	[ROLE_MEMBER] = "member",	  NULL,
};
static const char *const effects[] = {
	[WARNING_NOTE] = "note",
	[WARNING_SITES_PARTIAL] = "sites-partial",
	[WARNING_BALANCE_PARTIAL] = "balance-partial",
	NULL,
};
static const char *const event_kinds[] = {
	[EVENT_WARNING] = "warning",
	[EVENT_EXEC] = "exec",
	[EVENT_VERDICT] = "verdict",
	NULL,
};
static const char *const site_kinds[] = {
	[SITE_SAMPLED] = "sampled",
	[SITE_INHERITED] = "inherited",
	[SITE_GIANT] = "giant",
	[SITE_FAILED] = "failed",
	[SITE_OTHER] = "other",
	[SITE_MMAP] = "mmap",
	NULL,
};

#define ROW struct recording_row
const struct table table_recording =
	TABLE("recording", NULL, TABLE_KEYED, COLUMN(accountd_version, CHARS), COLUMN(host, CHARS),
	      COLUMN(start_unix_s, SECONDS), COLUMN(interval_s, SECONDS), COLUMN(complete, BOOL),
	      COLUMN(lost_readings, INT64));
#undef ROW

#define ROW struct process_row
const struct table table_processes = TABLE(
	"processes", NULL, TABLE_KEYED, WITHIN(process, pid, INT32), WITHIN(process, ppid, INT32),
	WITHIN(process, image, INT32), COLUMN(image_start_s, SECONDS), WITHIN(process, comm, CHARS),
	WITHIN(process, cgroup, STRING), NAMED("role", process.role, ENUM, roles),
	NAMED("state", process.state, ENUM, state_names), WITHIN(process, end_code, INT32),
	COLUMN(end_order, FIGURE), WITHIN(process, first_seen_s, SECONDS),
	NAMED("source", process.source, ENUM, source_names),
	WITHIN(process, inherited_bytes, FIGURE), WITHIN(process, peak_unreserved_bytes, FIGURE),
	WITHIN(process, peak_unreserved_time_s, SECONDS),
	NAMED("verdict", process.verdict.kind, ENUM, verdict_names),
	WITHIN(process.verdict, finding, CHARS), WITHIN(process.verdict, remedy, CHARS),
	COLUMN(ledger_id, FIGURE), COLUMN(first_snapshot_id, FIGURE),
	COLUMN(largest_snapshot_id, FIGURE), COLUMN(last_snapshot_id, FIGURE),
	WITHIN(process, lost_readings, FIGURE), WITHIN(process, cmdline, STRING),
	NAMED("oom_killed", process.oom_killed, MAYBE, NULL),
	NAMED("runtime", process.runtime.name, CHARS, NULL),
	NAMED("runtime_version", process.runtime.version, CHARS, NULL),
	NAMED("runtime_reason", process.runtime.reason, CHARS, NULL),
	WITHIN(process.room, heap_limit_bytes, FIGURE),
	NAMED("room_bytes", process.room.peak_bytes, FIGURE, NULL), WITHIN(process, mode, STATIC),
	WITHIN(process, peak_balance_error_bytes, FIGURE), WITHIN(process, peak_lag_bytes, FIGURE));
#undef ROW

#define ROW struct pool
static const struct table table_pools = TABLE(
	"pools", "process_id", TABLE_INDEXED, COLUMN(name, CHARS), COLUMN(reserved_bytes, FIGURE),
	COLUMN(peak_bytes, FIGURE), COLUMN(limit_bytes, FIGURE), COLUMN(underflows, INT64),
	COLUMN(overruns, INT64), COLUMN(external, BOOL));
#undef ROW

#define ROW struct share
static const struct table table_shares = TABLE("shares", "process_id", TABLE_INDEXED,
					       COLUMN(name, CHARS), COLUMN(balance_bytes, FIGURE));
#undef ROW

#define ROW struct allocator
static const struct table table_allocators = TABLE(
	"allocators", "process_id", TABLE_INDEXED, COLUMN(name, CHARS), COLUMN(prefix, CHARS),
	COLUMN(path, CHARS), NAMED("use", use, ENUM, allocator_use_names), COLUMN(covered, BOOL));
#undef ROW

#define ROW struct heap
static const struct table table_heaps =
	TABLE("heaps", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS),
	      COLUMN(took_s, SECONDS), COLUMN(name, CHARS), COLUMN(path, CHARS),
	      COLUMN(allocator_bytes, FIGURE), COLUMN(error_bytes, FIGURE), COLUMN(reason, CHARS));
#undef ROW

#define ROW struct descriptor_group
static const struct table table_descriptors = TABLE(
	"descriptors", "process_id", TABLE_INDEXED, NAMED("kind", kind, ENUM, descriptor_kinds),
	COLUMN(name, CHARS), COLUMN(count, INT64), COLUMN(bytes, INT64));
#undef ROW

#define ROW struct content
static const struct table table_contents =
	TABLE("contents", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS), COLUMN(type, CHARS),
	      COLUMN(heap, CHARS), COLUMN(block_bytes, INT64), COLUMN(blocks, INT64),
	      COLUMN(bytes, INT64), COLUMN(error_bytes, INT64), COLUMN(growth_bytes, FIGURE),
	      COLUMN(growth_bytes_per_s, FIGURE), COLUMN(growth_span_s, SECONDS));
#undef ROW

#define ROW struct finding
#define FINDING                                                                                    \
	NAMED("cause", cause, ENUM, finding_cause_names),                                          \
		NAMED("verdict", verdict, ENUM, verdict_names), COLUMN(bytes, FIGURE),             \
		COLUMN(growth_bytes_per_s, FIGURE), NAMED("bounded", bound, MAYBE, NULL),          \
		COLUMN(message, CHARS), COLUMN(remedy, CHARS)
static const struct table table_findings = TABLE("findings", "process_id", TABLE_INDEXED, FINDING);
static const struct table table_group_findings =
	TABLE("group_findings", "group_id", TABLE_INDEXED, FINDING);
#undef ROW

#define ROW struct episode_row
const struct table table_episodes = TABLE(
	"episodes", "process_id", TABLE_INDEXED,
	NAMED("cause", finding.cause, ENUM, finding_cause_names),
	NAMED("verdict", finding.verdict, ENUM, verdict_names), WITHIN(finding, bytes, FIGURE),
	WITHIN(finding, growth_bytes_per_s, FIGURE), NAMED("bounded", finding.bound, MAYBE, NULL),
	WITHIN(finding, message, CHARS), WITHIN(finding, remedy, CHARS), COLUMN(time_s, SECONDS),
	COLUMN(first_s, SECONDS), COLUMN(last_s, SECONDS));
#undef ROW

#define ROW struct warning
static const struct table table_warnings =
	TABLE("warnings", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS), COLUMN(key, STRING),
	      COLUMN(text, STRING), NAMED("effect", effect, ENUM, effects));
#undef ROW

/* The two largest tables have no index, so that a commit only appends to them. */
#define ROW struct reading_row
const struct table table_readings = TABLE(
	"readings", "process_id", TABLE_KEYED, WITHIN(reading, time_s, SECONDS),
	NAMED("source", source, ENUM, source_names), WITHIN(reading, balance_bytes, FIGURE),
	WITHIN(reading, balance_error_bytes, FIGURE), WITHIN(reading, peak_balance_bytes, FIGURE),
	WITHIN(reading, allocator_bytes, FIGURE), WITHIN(reading, allocs, FIGURE),
	WITHIN(reading, frees, FIGURE), WITHIN(reading, allocated_bytes, FIGURE),
	WITHIN(reading, allocs_per_s, FIGURE), WITHIN(reading, allocated_bytes_per_s, FIGURE),
	WITHIN(reading, rss_bytes, FIGURE), WITHIN(reading, rss_anon_bytes, FIGURE),
	WITHIN(reading, rss_file_bytes, FIGURE), WITHIN(reading, rss_shmem_bytes, FIGURE),
	WITHIN(reading, peak_rss_bytes, FIGURE), WITHIN(reading, reserved_bytes, FIGURE),
	WITHIN(reading, unreserved_bytes, FIGURE), WITHIN(reading, gap_bytes, FIGURE),
	WITHIN(reading, growth_bytes_per_s, FIGURE), WITHIN(reading, cgroup_limit_bytes, FIGURE),
	WITHIN(reading, cgroup_charged_bytes, FIGURE), WITHIN(reading, threads, FIGURE),
	WITHIN(reading, swap_bytes, FIGURE), WITHIN(reading, page_table_bytes, FIGURE),
	WITHIN(reading, open_file_bytes, FIGURE), WITHIN(reading, socket_bytes, FIGURE),
	WITHIN(reading, pss_bytes, FIGURE), WITHIN(reading, pss_error_bytes, FIGURE),
	WITHIN(reading, private_bytes, FIGURE));
const struct table table_indexed_readings =
	TABLE("readings", "process_id", TABLE_KEYED, WITHIN(reading, time_s, SECONDS),
	      WITHIN(reading, unreserved_bytes, FIGURE));
const struct table table_charted_readings =
	TABLE("readings", "process_id", TABLE_KEYED, WITHIN(reading, time_s, SECONDS),
	      NAMED("source", source, ENUM, source_names), WITHIN(reading, balance_bytes, FIGURE),
	      WITHIN(reading, peak_balance_bytes, FIGURE), WITHIN(reading, allocator_bytes, FIGURE),
	      WITHIN(reading, allocs_per_s, FIGURE), WITHIN(reading, allocated_bytes_per_s, FIGURE),
	      WITHIN(reading, rss_bytes, FIGURE), WITHIN(reading, reserved_bytes, FIGURE),
	      WITHIN(reading, unreserved_bytes, FIGURE));
#undef ROW

#define ROW struct pool
const struct table table_pool_readings =
	TABLE("pool_readings", "reading_id", 0, COLUMN(name, CHARS), COLUMN(reserved_bytes, FIGURE),
	      COLUMN(limit_bytes, FIGURE));
#undef ROW

#define ROW struct mark
const struct table table_marks = TABLE(
	"marks", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS), COLUMN(iteration, INT64),
	COLUMN(balance_bytes, FIGURE), COLUMN(external, BOOL), COLUMN(label, CHARS));
#undef ROW

#define ROW struct event_row
const struct table table_events =
	TABLE("events", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS),
	      NAMED("kind", kind, ENUM, event_kinds), COLUMN(text, STRING));
#undef ROW

#define ROW struct audit_row
const struct table table_audits = TABLE(
	"audits", "process_id", TABLE_INDEXED, COLUMN(time_s, SECONDS),
	NAMED("status", audit.status, ENUM, audit_status_names), WITHIN(audit, windows, INT64),
	WITHIN(audit, mismatched_windows, INT64), WITHIN(audit, shim_calls, FIGURE),
	WITHIN(audit, probe_calls, FIGURE), WITHIN(audit, detail, CHARS));
#undef ROW

#define ROW struct ledger
const struct table table_ledgers = TABLE(
	"ledgers", "process_id", TABLE_KEYED | TABLE_INDEXED, COLUMN(time_s, SECONDS),
	COLUMN(cpu_s, SECONDS), COLUMN(source, STATIC), COLUMN(allocator, STATIC),
	COLUMN(rss_bytes, FIGURE), COLUMN(live_bytes, FIGURE), COLUMN(slack_bytes, FIGURE),
	COLUMN(retained_bytes, FIGURE), COLUMN(other_anon_bytes, FIGURE),
	COLUMN(file_bytes, FIGURE), COLUMN(shmem_bytes, FIGURE), COLUMN(own_bytes, FIGURE),
	COLUMN(untouched_bytes, FIGURE), COLUMN(swapped_bytes, FIGURE),
	COLUMN(lazy_free_bytes, FIGURE), COLUMN(huge_page_bytes, FIGURE),
	COLUMN(rounding_bytes, FIGURE), COLUMN(pinned_bytes, FIGURE), COLUMN(stack_bytes, FIGURE),
	COLUMN(trimmable_bytes, FIGURE), COLUMN(arena_top_bytes, FIGURE), COLUMN(arenas, FIGURE),
	COLUMN(arena_spread_bytes, FIGURE), COLUMN(thread_cache_bytes, FIGURE),
	COLUMN(inferred_retained_bytes, FIGURE), COLUMN(heap_swapped_bytes, FIGURE),
	COLUMN(lazy_retained_bytes, FIGURE), COLUMN(huge_waste_bytes, FIGURE),
	COLUMN(huge_waste_live_bytes, FIGURE), COLUMN(largest_block_bytes, FIGURE),
	COLUMN(largest_block_resident_bytes, FIGURE), COLUMN(largest_block_growths, FIGURE),
	COLUMN(threads, FIGURE), COLUMN(unexamined_bytes, FIGURE));
#undef ROW

#define ROW struct ledger_class
static const struct table table_ledger_classes =
	TABLE("ledger_classes", "ledger_id", TABLE_INDEXED, COLUMN(block_bytes, INT64),
	      COLUMN(blocks, INT64), COLUMN(used_bytes, INT64), COLUMN(held_bytes, INT64));
#undef ROW

#define ROW struct ledger_mapping
static const struct table table_ledger_mappings =
	TABLE("ledger_mappings", "ledger_id", TABLE_INDEXED, COLUMN(start, INT64),
	      COLUMN(resident_bytes, INT64), COLUMN(name, CHARS));
#undef ROW

#define ROW struct ledger_pin
static const struct table table_ledger_pins =
	TABLE("ledger_pins", "ledger_id", TABLE_INDEXED, COLUMN(stack_id, INT32),
	      COLUMN(live_bytes, INT64), COLUMN(pinned_bytes, INT64));
#undef ROW

#define ROW struct ledger_region
#define REGION_TABLE(table)                                                                        \
	TABLE(table, "ledger_id", TABLE_INDEXED, COLUMN(name, CHARS),                              \
	      NAMED("kind", kind, ENUM, ledger_region_kinds), COLUMN(bytes, INT64),                \
	      COLUMN(count, FIGURE), COLUMN(mapped_bytes, FIGURE),                                 \
	      COLUMN(lazy_free_bytes, FIGURE), COLUMN(used_bytes, FIGURE),                         \
	      COLUMN(limit_bytes, FIGURE), COLUMN(growth_bytes_per_s, FIGURE),                     \
	      COLUMN(mapped_growth_bytes_per_s, FIGURE), COLUMN(count_growth, FIGURE),             \
	      COLUMN(library, CHARS), COLUMN(library_bytes, FIGURE),                               \
	      COLUMN(surviving_bytes, FIGURE), COLUMN(surviving_growth_bytes_per_s, FIGURE),       \
	      COLUMN(peak_used_bytes, FIGURE))
static const struct table table_ledger_regions = REGION_TABLE("ledger_regions");
static const struct table table_ledger_files = REGION_TABLE("ledger_files");
#undef ROW

#define ROW struct sites
const struct table table_snapshots = TABLE(
	"snapshots", "process_id", TABLE_KEYED, COLUMN(time_s, SECONDS),
	COLUMN(growth_span_s, SECONDS), COLUMN(sample_bytes, INT64), COLUMN(lost_samples, INT64),
	COLUMN(inferred_peak_bytes, FIGURE), COLUMN(resident_age_ms, FIGURE),
	ZERO_IF_LACKING("since_attach", since_attach, BOOL, NULL),
	ZERO_IF_LACKING("mappings_since_attach", mappings_since_attach, BOOL, NULL));
#undef ROW

#define ROW struct site_row
#define SITE_COLUMNS                                                                               \
	COLUMN(stack, INT64), WITHIN(site, stack_id, INT32),                                       \
		NAMED("kind", site.kind, ENUM, site_kinds), WITHIN(site, live_bytes, INT64),       \
		WITHIN(site, live_blocks, INT64), WITHIN(site, error_bytes, INT64),                \
		WITHIN(site, growth_bytes, FIGURE), WITHIN(site, allocated_bytes, FIGURE),         \
		WITHIN(site, age_s, SECONDS), WITHIN(site, resident_bytes, FIGURE),                \
		WITHIN(site, net_change_bytes, FIGURE), WITHIN(site, allocs, FIGURE),              \
		ZERO_IF_LACKING("memory", site.mapped_as, ENUM, mapped_as_names)
const struct table table_sites = TABLE("sites", "snapshot_id", TABLE_INDEXED, SITE_COLUMNS);
/* Apart, as the first release, and any query that sums the sites, takes each for the heap's. */
const struct table table_mapping_sites =
	TABLE("mapping_sites", "snapshot_id", TABLE_INDEXED, SITE_COLUMNS);
const struct table *const site_tables[] = { &table_sites, &table_mapping_sites, NULL };
#undef ROW

/* A stack and a frame are each stored once, under a hash of their content. */
#define ROW struct stack_frame_row
const struct table table_stack_frames = TABLE("stack_frames", "stack", TABLE_INDEXED,
					      COLUMN(depth, INT32), COLUMN(frame_id, INT64));
#undef ROW

#define ROW struct frame
const struct table table_frames =
	TABLE("frames", NULL, TABLE_KEYED, COLUMN(function, STRING), COLUMN(file, STRING),
	      COLUMN(line, INT32), COLUMN(module, STRING), COLUMN(build_id, STRING),
	      COLUMN(offset, INT64), COLUMN(inlined, BOOL), COLUMN(wrapper, BOOL));
#undef ROW

/* ROW is a struct group, of which a row of group_readings holds only the reading. */
#define ROW struct group
#define CHARGE(member) WITHIN(now.charge, member, FIGURE)
#define CHARGE_ROW(name, row) NAMED(name "_bytes", now.charge.rows[CHARGE_##row], FIGURE, NULL)
#define GROUP_READING                                                                              \
	WITHIN(now, time_s, SECONDS), WITHIN(now, processes, FIGURE),                              \
		WITHIN(now, rss_bytes, FIGURE), WITHIN(now, pss_bytes, FIGURE),                    \
		WITHIN(now, pss_error_bytes, FIGURE), WITHIN(now, private_bytes, FIGURE),          \
		WITHIN(now, copied_bytes, FIGURE), WITHIN(now, growth_bytes_per_s, FIGURE),        \
		CHARGE(charged_bytes), CHARGE(limit_bytes), CHARGE(high_bytes),                    \
		CHARGE(peak_charged_bytes), CHARGE(working_set_bytes),                             \
		CHARGE(unreclaimable_bytes), CHARGE(reclaimable_bytes),                            \
		CHARGE(unreclaimable_growth_bytes_per_s), CHARGE(swap_bytes),                      \
		CHARGE(time_to_limit_s), CHARGE(time_to_limit_error_s),                            \
		CHARGE(pressure_some_percent), CHARGE(pressure_full_percent), CHARGE(oom_kills),   \
		CHARGE_ROW("anon", ANON), CHARGE_ROW("shmem", SHMEM),                              \
		CHARGE_ROW("locked_file", LOCKED_FILES), CHARGE_ROW("hugetlb", HUGETLB),           \
		CHARGE_ROW("socket", SOCKETS), CHARGE_ROW("page_table", PAGE_TABLES),              \
		CHARGE_ROW("kernel_stack", KERNEL_STACKS),                                         \
		CHARGE_ROW("unreclaimable_slab", UNRECLAIMABLE_SLAB),                              \
		CHARGE_ROW("other_kernel", OTHER_KERNEL),                                          \
		CHARGE_ROW("unattributed", UNATTRIBUTED), CHARGE_ROW("clean_cache", CLEAN_CACHE),  \
		CHARGE_ROW("dirty_cache", DIRTY_CACHE), CHARGE_ROW("lazy_free", LAZY_FREE),        \
		CHARGE_ROW("swap_cache", SWAP_CACHE),                                              \
		CHARGE_ROW("reclaimable_slab", RECLAIMABLE_SLAB),                                  \
		CHARGE_ROW("unsplit_kernel", UNSPLIT_KERNEL)
const struct table table_groups =
	TABLE("groups", NULL, TABLE_KEYED, NAMED("kind", kind, ENUM, group_kind_names),
	      COLUMN(name, CHARS), COLUMN(implied, BOOL), COLUMN(at_peak, BOOL),
	      NAMED("verdict", verdict.kind, ENUM, verdict_names), WITHIN(verdict, finding, CHARS),
	      WITHIN(verdict, remedy, CHARS), WITHIN(labels, unit, CHARS),
	      NAMED("pod_uid", labels.pod, CHARS, NULL),
	      NAMED("container_id", labels.container, CHARS, NULL), GROUP_READING);
const struct table table_group_readings = TABLE("group_readings", "group_id", 0, GROUP_READING);
#undef ROW

#define ROW struct charge_holder
static const struct table table_group_holders =
	TABLE("group_holders", "group_id", TABLE_INDEXED,
	      NAMED("ledger_row", row, ENUM, charge_row_names), COLUMN(pid, INT32),
	      COLUMN(name, CHARS), COLUMN(bytes, INT64));
#undef ROW

#define ROW struct group_member
static const struct table table_group_members =
	TABLE("group_members", "group_id", TABLE_INDEXED, COLUMN(pid, INT32), COLUMN(ppid, INT32),
	      COLUMN(comm, CHARS), NAMED("cmdline", title, CHARS, NULL), COLUMN(rss_bytes, FIGURE),
	      COLUMN(pss_bytes, FIGURE), COLUMN(private_bytes, FIGURE),
	      COLUMN(growth_bytes_per_s, FIGURE), NAMED("verdict", verdict, ENUM, verdict_names),
	      COLUMN(differs, BOOL));
#undef ROW

const struct table_list group_lists[] = {
	{ &table_group_members, offsetof(struct group, members) },
	{ &table_group_holders, offsetof(struct group, holders) },
	{ &table_group_findings, offsetof(struct group, findings) },
	{ NULL, 0 },
};

const struct table_list process_lists[] = {
	{ &table_pools, offsetof(struct process, pools) },
	{ &table_shares, offsetof(struct process, shares) },
	{ &table_allocators, offsetof(struct process, allocators) },
	{ &table_heaps, offsetof(struct process, heaps) },
	{ &table_descriptors, offsetof(struct process, descriptors) },
	{ &table_contents, offsetof(struct process, contents) },
	{ &table_findings, offsetof(struct process, findings) },
	{ &table_warnings, offsetof(struct process, warnings) },
	{ NULL, 0 },
};

G_STATIC_ASSERT(G_N_ELEMENTS(process_lists) <= MAX_PROCESS_LISTS);

const struct table_list ledger_lists[] = {
	{ &table_ledger_classes, offsetof(struct ledger, classes) },
	{ &table_ledger_mappings, offsetof(struct ledger, mappings) },
	{ &table_ledger_pins, offsetof(struct ledger, pins) },
	{ &table_ledger_regions, offsetof(struct ledger, regions) },
	{ &table_ledger_files, offsetof(struct ledger, files) },
	{ NULL, 0 },
};

static const struct table_list other_tables[] = {
	{ &table_recording, 0 },
	{ &table_processes, 0 },
	{ &table_readings, 0 },
	{ &table_pool_readings, 0 },
	{ &table_marks, 0 },
	{ &table_events, 0 },
	{ &table_audits, 0 },
	{ &table_ledgers, 0 },
	{ &table_snapshots, 0 },
	{ &table_sites, 0 },
	{ &table_stack_frames, 0 },
	{ &table_frames, 0 },
	{ &table_groups, 0 },
	{ &table_group_readings, 0 },
	{ &table_episodes, 0 },
	{ &table_mapping_sites, 0 },
	{ NULL, 0 },
};

const struct table_list *const all_tables[] = { other_tables, process_lists, ledger_lists,
						group_lists, NULL };
