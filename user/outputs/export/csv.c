/* RFC 4180, with an empty field for what was not measured. */
#include <inttypes.h>
#include <string.h>

#include "outputs/export/export.h"
#include "recording/recording.h"

struct csv {
	FILE *out;
	const struct process *only;
};

/* A leading apostrophe keeps a spreadsheet from running a name as a formula. */
static void put_text(FILE *out, const char *text)
{
	char first = text[strspn(text, " ")];

	fputs(first && strchr("=+-@", first) ? "\"'" : "\"", out);
	for (; *text; text++) {
		if (*text == '"')
			putc('"', out);
		putc(*text, out);
	}
	putc('"', out);
}

static void put_row(void *context, const struct process *process, const struct reading_row *row,
		    const GArray *pools)
{
	const struct reading *reading = &row->reading;
	const struct csv *csv = context;

	(void)pools;
	if (csv->only && process != csv->only)
		return;
	fprintf(csv->out, "%.6f,%d,", reading->time_s, process->pid);
	put_text(csv->out, process->comm);
	fprintf(csv->out, ",%s", source_names[row->source]);
	for (const struct figure_field *field = reading_fields; field->name; field++) {
		figure value = figure_get(reading, field);

		if (figure_known(value))
			fprintf(csv->out, ",%" PRId64, value);
		else
			putc(',', csv->out);
	}
	fputs("\r\n", csv->out);
}

int export_csv(FILE *out, struct recording *recording, const struct process *only)
{
	struct csv csv = { out, only };

	fputs("time_s,pid,comm,source", out);
	for (const struct figure_field *field = reading_fields; field->name; field++)
		fprintf(out, ",%s", field->name);
	fputs("\r\n", out);
	return recording_scan(recording, &table_readings, put_row, &csv);
}

/* One list of each process: the columns are fields of its entries in the summary. */
static const char *const finding_columns[] = { "cause",	  "bytes",   "growth_bytes_per_s",
					       "bounded", "message", "remedy",
					       NULL };
static const char *const descriptor_columns[] = { "kind", "name", "count", "bytes", NULL };
static const char *const region_columns[] = { "name",
					      "kind",
					      "bytes",
					      "count",
					      "mapped_bytes",
					      "lazy_free_bytes",
					      "used_bytes",
					      "limit_bytes",
					      "growth_bytes_per_s",
					      "mapped_growth_bytes_per_s",
					      "count_growth",
					      "surviving_bytes",
					      "surviving_growth_bytes_per_s",
					      "peak_used_bytes",
					      "library",
					      "library_bytes",
					      NULL };
static const char *const site_columns[] = { "title",
					    "kind",
					    "stack_id",
					    "live_bytes",
					    "live_blocks",
					    "error_bytes",
					    "resident_bytes",
					    "growth_bytes",
					    "net_change_bytes",
					    "allocated_bytes",
					    "age_s",
					    "memory",
					    NULL };

struct csv_list {
	const char *name;
	const char *const *columns;
	bool in_ledger;
};

static const struct csv_list lists[] = {
	{ "findings", finding_columns, false }, { "descriptors", descriptor_columns, false },
	{ "regions", region_columns, true },	{ "files", region_columns, true },
	{ "sites", site_columns, false },	{ "peak_sites", site_columns, false },
};

const struct csv_list *csv_list_named(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
		if (g_ascii_strcasecmp(name, lists[i].name) == 0)
			return &lists[i];
	}
	return NULL;
}

static void put_value(FILE *out, const json_t *value)
{
	putc(',', out);
	if (json_is_string(value))
		put_text(out, json_string_value(value));
	else if (json_is_real(value))
		fprintf(out, "%.6f", json_real_value(value));
	else if (value && !json_is_null(value))
		json_dumpf(value, out, JSON_ENCODE_ANY);
}

static void put_entries(FILE *out, const struct process *process, const struct csv_list *list)
{
	json_auto_t *object = process_to_json(process, true);
	json_t *entries = json_object_get(
		list->in_ledger ? json_object_get(object, "ledger") : object, list->name);

	for (size_t i = 0; i < json_array_size(entries); i++) {
		fprintf(out, "%d,", process->pid);
		put_text(out, process->comm);
		for (const char *const *column = list->columns; *column; column++)
			put_value(out, json_object_get(json_array_get(entries, i), *column));
		fputs("\r\n", out);
	}
}

int export_csv_list(FILE *out, struct recording *recording, const struct process *only,
		    const struct csv_list *list, struct snapshot_choice at)
{
	g_autofree char *heading = g_strjoinv(",", (char **)list->columns);
	int err = 0;

	fprintf(out, "pid,comm,%s\r\n", heading);
	for (guint i = 0; !err && i < recording->processes->len; i++) {
		struct process *process = recording->processes->pdata[i];

		if (only && process != only)
			continue;
		if (list->columns == site_columns)
			err = recording_fill_sites(recording, process, at);
		put_entries(out, process, list);
		g_clear_pointer(&process->sites, sites_unref);
		g_clear_pointer(&process->peak_sites, sites_unref);
	}
	return err;
}
