#include "outputs/metrics/health.h"

#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

void health_write_header(GString *text, const char *name, const char *help)
{
	g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
			       g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

void health_append_label(GString *text, const char *name, const char *value)
{
	g_string_append_c(text, ',');
	g_string_append(text, name);
	g_string_append(text, "=\"");
	/* The model's strings are valid UTF-8 with no newline. */
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			g_string_append_c(text, '\\');
		g_string_append_c(text, *value);
	}
	g_string_append_c(text, '"');
}

static void write_metric(GString *text, const char *name, double value, const char *help)
{
	char digits[G_ASCII_DTOSTR_BUF_SIZE];

	health_write_header(text, name, help);
	g_string_append_printf(text, "%s %s\n", name,
			       g_ascii_formatd(digits, sizeof(digits), "%.14g", value));
}

/* Under the names that every Prometheus client library gives them. */
static void write_own_use(GString *text)
{
	g_autofree char *statm = NULL;
	g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);
	struct rlimit limit;

	write_metric(text, "process_start_time_seconds", clock_start_unix_s(),
		     "Unix time at which the collector started.");
	write_metric(text, "process_cpu_seconds_total", (double)clock() / CLOCKS_PER_SEC,
		     "Processor time that the collector has used.");
	if (g_file_get_contents("/proc/self/statm", &statm, NULL, NULL))
		write_metric(text, "process_resident_memory_bytes",
			     g_ascii_strtod(statm + strcspn(statm, " "), NULL) * getpagesize(),
			     "The collector's resident set size.");
	if (descriptors) {
		int count = -1; /* one is the listing's own */

		while (g_dir_read_name(descriptors))
			count++;
		write_metric(text, "process_open_fds", count, "The collector's open descriptors.");
	}
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		write_metric(text, "process_max_fds", (double)limit.rlim_cur,
			     "The collector's limit on descriptors.");
}

void health_write(GString *text, const struct snapshot *snapshot)
{
	health_write_header(text, "accountd_build_info", "The collector's version.");
	g_string_append(text, "accountd_build_info{version=\"" ACCOUNTD_VERSION "\"} 1\n");

	health_write_header(text, "accountd_collector_processes", "Processes watched, by source.");
	for (enum source_kind source = 0; source < G_N_ELEMENTS(snapshot->watched); source++)
		g_string_append_printf(text, "accountd_collector_processes{source=\"%s\"} %u\n",
				       source_names[source], snapshot->watched[source]);

	write_metric(text, "accountd_collector_omitted_processes", snapshot->omitted_processes,
		     "Processes with no series, because of --max-processes.");
	write_metric(text, "accountd_collector_omitted_pools", snapshot->omitted_pools,
		     "Pools with no series, because their process has too many.");
	write_metric(text, "accountd_collector_unwatched_processes", snapshot->health.unwatched,
		     "Processes that could not be opened.");
	write_metric(text, "accountd_collector_privileged", snapshot->health.privileged,
		     "0 if other users' processes show RSS alone.");
	write_metric(text, "accountd_collector_reading_age_seconds",
		     clock_now_s() - snapshot->time_s, "Time since the readings that are served.");
	write_metric(text, "accountd_collector_reading_duration_seconds",
		     snapshot->time_s - snapshot->health.scan_time_s,
		     "How long the last round of readings took.");
	write_own_use(text);
}
