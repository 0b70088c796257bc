/* RFC 4180: a row for each reading, and an empty field for what was not measured. */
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
