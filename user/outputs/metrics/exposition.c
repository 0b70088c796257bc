#include "outputs/metrics/exposition.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "outputs/metrics/cgroups.h"
#include "outputs/metrics/health.h"
#include "target/cgroup_names.h"

struct exposition {
	struct snapshot *snapshot;
	GPtrArray *identities; /* each process's pid and comm, as labels */
	size_t next_cgroup_metric;
	size_t next_metric;
	GString *text;
	size_t sent_bytes; /* of the text */
};

/* One process's lines of one metric, while they are written. */
struct series_writer {
	GString *text;
	const char *name;
	const char *identity;
	size_t offset; /* of the figure in its record */
	enum entry_list list;
};

struct metric {
	const char *name;
	void (*write)(const struct series_writer *writer, const struct snapshot_process *process);
	size_t offset;
	const char *help;
};

/* The labels are names and values in turn, up to a NULL. An absent figure has no series. */
static void write_series(const struct series_writer *writer, const char *const *labels,
			 figure value)
{
	char end[32];

	if (!figure_known(value))
		return;
	g_string_append(writer->text, writer->name);
	g_string_append(writer->text, writer->identity);
	for (; labels && *labels; labels += 2)
		health_append_label(writer->text, labels[0], labels[1]);
	snprintf(end, sizeof(end), "} %" PRId64 "\n", value);
	g_string_append(writer->text, end);
}

static figure figure_of(const struct series_writer *writer, const void *record)
{
	return figure_get(record, &(struct figure_field){ .offset = writer->offset });
}

static void write_figure(const struct series_writer *writer, const struct snapshot_process *process)
{
	write_series(writer, NULL, figure_of(writer, process));
}

static void write_ledger(const struct series_writer *writer, const struct snapshot_process *process)
{
	if (process->ledger)
		write_series(writer, NULL, figure_of(writer, process->ledger));
}

static void write_ledger_time(const struct series_writer *writer,
			      const struct snapshot_process *process)
{
	if (process->ledger)
		write_series(writer, NULL,
			     (figure)(clock_start_unix_s() + process->ledger->time_s));
}

static void write_pools(const struct series_writer *writer, const struct snapshot_process *process)
{
	for (size_t i = 0; i < process->pool_count; i++)
		write_series(writer, (const char *[]){ "pool", process->pools[i].name, NULL },
			     figure_of(writer, &process->pools[i]));
}

static void write_entries(const struct series_writer *writer,
			  const struct snapshot_process *process)
{
	for (guint i = 0; i < process->entries->len; i++) {
		const struct list_entry *entry =
			&g_array_index(process->entries, struct list_entry, i);

		if (entry->list == writer->list)
			write_series(writer, entry->labels, figure_of(writer, entry));
	}
}

static void write_info(const struct series_writer *writer, const struct snapshot_process *process)
{
	struct cgroup_labels names = cgroup_labels_of(process->cgroup);
	const char *labels[] = {
		"source",	source_names[process->source],
		"chosen",	process->chosen ? "true" : "false",
		"cgroup",	process->cgroup,
		"container_id", names.container,
		"unit",		names.unit,
		"pod_uid",	names.pod,
		NULL,
	};

	write_series(writer, labels, 1);
}

static void write_tree(const struct series_writer *writer, const struct snapshot_process *process)
{
	char root[16];

	snprintf(root, sizeof(root), "%d", process->tree_pid);
	write_series(writer, (const char *[]){ "tree", root, NULL }, 1);
}

static void write_verdict(const struct series_writer *writer,
			  const struct snapshot_process *process)
{
	if (process->source != SOURCE_PROC || process->verdict != VERDICT_UNKNOWN)
		write_series(writer,
			     (const char *[]){ "verdict", verdict_names[process->verdict], NULL },
			     1);
}

static void write_mode(const struct series_writer *writer, const struct snapshot_process *process)
{
	if (process->mode)
		write_series(writer, (const char *[]){ "mode", process->mode, NULL }, 1);
}

static void write_audit(const struct series_writer *writer, const struct snapshot_process *process)
{
	if (process->source == SOURCE_SHIM)
		write_series(writer,
			     (const char *[]){ "status", audit_status_names[process->audit], NULL },
			     1);
}

#define PROCESS(member) write_figure, offsetof(struct snapshot_process, member)
#define POOL(member) write_pools, offsetof(struct pool, member)

/* A name that ends in _total is a counter. A reading's figure brings its own help. */
static const struct metric metrics[] = {
	{ "process_info", write_info, 0, "Where a process runs, and the best source for it." },
	{ "process_tree", write_tree, 0, "1, with the pid at the root of the process's tree." },
	{ "balance_bytes", PROCESS(now.balance_bytes), NULL },
	{ "balance_error_bytes", PROCESS(now.balance_error_bytes), NULL },
	{ "peak_balance_bytes", PROCESS(now.peak_balance_bytes), NULL },
	{ "peak_balance_error_bytes", PROCESS(peak_balance_error_bytes),
	  "A 95% bound of the peak, where the balance is an estimate." },
	{ "mode", write_mode, 0, "1 for the shim's mode." },
	{ "allocator_bytes", PROCESS(now.allocator_bytes), NULL },
	{ "allocs_total", PROCESS(now.allocs), NULL },
	{ "frees_total", PROCESS(now.frees), NULL },
	{ "allocated_bytes_total", PROCESS(now.allocated_bytes), NULL },
	{ "rss_bytes", PROCESS(now.rss_bytes), NULL },
	{ "rss_anon_bytes", PROCESS(now.rss_anon_bytes), NULL },
	{ "rss_file_bytes", PROCESS(now.rss_file_bytes), NULL },
	{ "rss_shmem_bytes", PROCESS(now.rss_shmem_bytes), NULL },
	{ "peak_rss_bytes", PROCESS(now.peak_rss_bytes), NULL },
	{ "pss_bytes", PROCESS(now.pss_bytes), NULL },
	{ "pss_error_bytes", PROCESS(now.pss_error_bytes), NULL },
	{ "private_bytes", PROCESS(now.private_bytes), NULL },
	{ "reserved_bytes", PROCESS(now.reserved_bytes), NULL },
	{ "unreserved_bytes", PROCESS(now.unreserved_bytes), NULL },
	{ "gap_bytes", PROCESS(now.gap_bytes), NULL },
	{ "growth_bytes_per_second", PROCESS(now.growth_bytes_per_s), NULL },
	{ "unreserved_growth_bytes_per_second", PROCESS(unreserved_growth_bytes_per_s),
	  "Present slope of the floor of unreserved_bytes." },
	{ "memory_growth_bytes_per_second", PROCESS(memory_growth_bytes_per_s),
	  "Growth of the heap, or of whatever else of the process grows fastest." },
	{ "cgroup_limit_bytes", PROCESS(now.cgroup_limit_bytes), NULL },
	{ "threads", PROCESS(now.threads), NULL },
	{ "outside_rss_swap_bytes", PROCESS(now.swap_bytes), NULL },
	{ "outside_rss_page_table_bytes", PROCESS(now.page_table_bytes), NULL },
	{ "outside_rss_open_file_bytes", PROCESS(now.open_file_bytes), NULL },
	{ "outside_rss_socket_bytes", PROCESS(now.socket_bytes), NULL },
	{ "cgroup_charged_bytes", PROCESS(now.cgroup_charged_bytes), NULL },
	{ "balance_partial", PROCESS(balance_partial), "1 if the balance lacks something." },
	{ "warnings", PROCESS(warnings), "Warnings that stand; accountd top shows their text." },
	{ "lost_readings_total", PROCESS(lost_readings),
	  "Readings missed while the collector was stopped or held up." },
	{ "verdict", write_verdict, 0, "1 for the present verdict." },
	{ "audit_status", write_audit, 0, "1 for the present status of the audit." },
	{ "audit_windows_total", PROCESS(audit_windows), "Windows in which probes counted calls." },
	{ "audit_mismatched_windows_total", PROCESS(audit_mismatched_windows),
	  "Windows in which the probes and the shim disagreed." },
	{ "pool_reserved_bytes", POOL(reserved_bytes), "Bytes reserved in a pool." },
	{ "pool_peak_bytes", POOL(peak_bytes), "The most that a pool had reserved." },
	{ "pool_limit_bytes", POOL(limit_bytes), "The limit that a pool declared." },
	{ "ledger_age_seconds", PROCESS(ledger_age_s),
	  "How much older the ledger is than the reading." },
	{ "ledger_timestamp_seconds", write_ledger_time, 0, "Unix time of the last census." },
};

/* A list's own name counts its entries, and each other figure follows that name. */
static const struct entry_metric {
	const char *name;
	enum entry_list list;
	size_t offset;
	const char *help;
} entry_metrics[] = {
#define ENTRY(list, member) ENTRY_##list, offsetof(struct list_entry, member)
	{ "findings", ENTRY(FINDINGS, count), "How many findings have this cause." },
	{ "findings_bytes", ENTRY(FINDINGS, bytes), "The memory that they are about." },
	{ "findings_growth_bytes_per_second", ENTRY(FINDINGS, growth_bytes_per_s),
	  "How fast that memory grows." },
	{ "findings_bounded", ENTRY(FINDINGS, bounded), "1 if that memory has a ceiling." },
	{ "descriptors", ENTRY(DESCRIPTORS, count), "Open descriptors that hold memory." },
	{ "descriptors_bytes", ENTRY(DESCRIPTORS, bytes), "The memory that they hold." },
	{ "ledger_regions", ENTRY(REGIONS, count), "Mappings or stacks in an anonymous region." },
	{ "ledger_regions_bytes", ENTRY(REGIONS, bytes), "Resident in the region." },
	{ "ledger_regions_mapped_bytes", ENTRY(REGIONS, mapped_bytes),
	  "Address space of the region." },
	{ "ledger_regions_growth_bytes_per_second", ENTRY(REGIONS, growth_bytes_per_s),
	  "How fast its resident part grows." },
	{ "ledger_regions_used_bytes", ENTRY(REGIONS, used_bytes), "In use in a managed heap." },
	{ "ledger_regions_limit_bytes", ENTRY(REGIONS, limit_bytes),
	  "The limit of a managed heap." },
	{ "ledger_files", ENTRY(FILES, count), "How often a file is mapped." },
	{ "ledger_files_bytes", ENTRY(FILES, bytes), "Resident in those mappings." },
	{ "ledger_files_mapped_bytes", ENTRY(FILES, mapped_bytes),
	  "Address space of those mappings." },
	{ "ledger_files_growth_bytes_per_second", ENTRY(FILES, growth_bytes_per_s),
	  "How fast their resident part grows." },
	{ "contents_blocks", ENTRY(CONTENTS, count), "Live blocks of one of the largest types." },
	{ "contents_bytes", ENTRY(CONTENTS, bytes), "The memory that they hold." },
	{ "contents_growth_bytes_per_second", ENTRY(CONTENTS, growth_bytes_per_s),
	  "How fast that grows." },
	{ "runtime", ENTRY(RUNTIME, count), "1 for the language runtime in the process." },
	{ "runtime_room_bytes", ENTRY(RUNTIME, bytes),
	  "The most RSS outside the Java heap and the reservations." },
	{ "sites_live_bytes", ENTRY(SITES, bytes), "Live at one of the largest call sites." },
	{ "sites_resident_bytes", ENTRY(SITES, resident_bytes),
	  "The part of that which is in RSS." },
	{ "peak_sites_live_bytes", ENTRY(PEAK_SITES, bytes), "Live at a call site at the peak." },
#undef ENTRY
};

static const char *help_of(const struct metric *metric)
{
	const struct figure_field *field = reading_fields;

	if (metric->help)
		return metric->help;
	while (offsetof(struct snapshot_process, now) + field->offset != metric->offset)
		field++;
	return field->help;
}

static void write_metric(struct exposition *exposition, const char *prefix,
			 const struct metric *metric, enum entry_list list)
{
	g_autofree char *name = g_strconcat(prefix, metric->name, NULL);
	struct series_writer writer = { exposition->text, name, NULL, metric->offset, list };

	health_write_header(writer.text, name, help_of(metric));

	size_t header_bytes = writer.text->len;

	for (size_t i = 0; i < exposition->snapshot->count; i++) {
		writer.identity = exposition->identities->pdata[i];
		metric->write(&writer, &exposition->snapshot->processes[i]);
	}
	if (writer.text->len == header_bytes)
		g_string_truncate(writer.text, 0);
}

/* Replaces the text with that of the next metric, which may be empty. False after the last. */
static bool write_next(struct exposition *exposition)
{
	size_t index = exposition->next_metric;

	g_string_truncate(exposition->text, 0);
	exposition->sent_bytes = 0;
	if (cgroups_write_metric(exposition->text, exposition->snapshot->cgroups,
				 exposition->next_cgroup_metric)) {
		exposition->next_cgroup_metric++;
		return true;
	}
	if (index < G_N_ELEMENTS(metrics)) {
		write_metric(exposition, "accountd_", &metrics[index], 0);
	} else if ((index -= G_N_ELEMENTS(metrics)) < G_N_ELEMENTS(entry_metrics)) {
		const struct entry_metric *entry = &entry_metrics[index];

		write_metric(
			exposition, "accountd_",
			&(struct metric){ entry->name, write_entries, entry->offset, entry->help },
			entry->list);
	} else {
		const struct figure_field *field =
			&ledger_fields[index - G_N_ELEMENTS(entry_metrics)];

		if (!field->name)
			return false;
		write_metric(
			exposition, "accountd_ledger_",
			&(struct metric){ field->name, write_ledger, field->offset, field->help },
			0);
	}
	exposition->next_metric++;
	return true;
}

struct exposition *exposition_open(struct snapshot *snapshot)
{
	struct exposition *exposition = g_new0(struct exposition, 1);

	exposition->snapshot = snapshot;
	exposition->identities = g_ptr_array_new_full(snapshot->count, g_free);
	for (size_t i = 0; i < snapshot->count; i++) {
		GString *identity = g_string_new(NULL);

		g_string_printf(identity, "{pid=\"%d\"", snapshot->processes[i].pid);
		health_append_label(identity, "comm", snapshot->processes[i].comm);
		g_ptr_array_add(exposition->identities, g_string_free(identity, FALSE));
	}
	exposition->text = g_string_new(NULL);
	health_write(exposition->text, snapshot);
	return exposition;
}

size_t exposition_read(struct exposition *exposition, char *buffer, size_t bytes)
{
	while (exposition->sent_bytes == exposition->text->len) {
		if (!write_next(exposition))
			return 0;
	}
	bytes = MIN(bytes, exposition->text->len - exposition->sent_bytes);
	memcpy(buffer, exposition->text->str + exposition->sent_bytes, bytes);
	exposition->sent_bytes += bytes;
	return bytes;
}

void exposition_close(struct exposition *exposition)
{
	snapshot_unref(exposition->snapshot);
	g_ptr_array_unref(exposition->identities);
	g_string_free(exposition->text, TRUE);
	g_free(exposition);
}
