#include "outputs/terminal/closing.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "outputs/ledger/ledger_text.h"
#include "outputs/sites/table.h"
#include "outputs/terminal/panel.h"

enum { MAX_PROGRAMS = 1000, LISTED_PROGRAMS = 10, LISTED_WARNINGS = 8, LISTED_SITES = 5 };
enum { NOTABLE_BYTES = 1 << 20 };

/* The other processes that share a name. */
struct namesakes {
	char comm[64];
	int64_t processes;
	int64_t unmeasured;
	int64_t warned;
	figure peak_balance_bytes; /* the highest of any, like the next two */
	figure last_balance_bytes;
	figure peak_rss_bytes;
	figure allocs;
	char *warning; /* one that makes a figure partial, of the first process that had one */
	pid_t warned_pid;
};

struct closing {
	GPtrArray *principals;
	GHashTable *programs;
	struct process *largest; /* of the others */
	int64_t others;
};

static void program_free(void *data)
{
	g_free(((struct namesakes *)data)->warning);
	g_free(data);
}

struct closing *closing_new(void)
{
	struct closing *closing = g_new0(struct closing, 1);

	closing->principals = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	closing->programs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, program_free);
	return closing;
}

void closing_free(struct closing *closing)
{
	g_ptr_array_unref(closing->principals);
	g_hash_table_unref(closing->programs);
	process_unref(closing->largest);
	g_free(closing);
}

static struct namesakes *program_named(struct closing *closing, const char *comm)
{
	struct namesakes *program = g_hash_table_lookup(closing->programs, comm);

	if (!program && g_hash_table_size(closing->programs) >= MAX_PROGRAMS) {
		comm = "(other names)";
		program = g_hash_table_lookup(closing->programs, comm);
	}
	if (program)
		return program;
	program = g_new0(struct namesakes, 1);
	g_strlcpy(program->comm, comm, sizeof(program->comm));
	program->peak_balance_bytes = program->last_balance_bytes = FIGURE_ABSENT;
	program->peak_rss_bytes = program->allocs = FIGURE_ABSENT;
	g_hash_table_insert(closing->programs, program->comm, program);
	return program;
}

static void note_warning(struct namesakes *program, const struct process *process)
{
	for (guint i = 0; i < process->warnings->len; i++) {
		const struct warning *warning =
			&g_array_index(process->warnings, struct warning, i);

		if (warning->effect == WARNING_NOTE)
			continue;
		if (!program->warned++) {
			program->warning = g_strdup(warning->text);
			program->warned_pid = process->pid;
		}
		return;
	}
}

void closing_add(struct closing *closing, struct process *process)
{
	const struct reading *now = &process->now;

	if (process_is_principal(process)) {
		g_ptr_array_add(closing->principals, process_ref(process));
		return;
	}

	struct namesakes *program = program_named(closing, process->comm);

	closing->others++;
	program->processes++;
	program->unmeasured += !figure_known(now->balance_bytes);
	program->peak_balance_bytes = MAX(program->peak_balance_bytes, now->peak_balance_bytes);
	program->last_balance_bytes = MAX(program->last_balance_bytes, now->balance_bytes);
	program->peak_rss_bytes = MAX(program->peak_rss_bytes, now->peak_rss_bytes);
	if (figure_known(now->allocs) &&
	    __builtin_add_overflow(MAX(program->allocs, 0), now->allocs, &program->allocs))
		program->allocs = INT64_MAX;
	note_warning(program, process);
	if (!closing->largest ||
	    now->peak_balance_bytes > closing->largest->now.peak_balance_bytes) {
		process_unref(closing->largest);
		closing->largest = process_ref(process);
	}
}

/* Sets what follows apart by a blank line, if anything follows. */
static void append_section(GString *out, GString *section)
{
	if (section->len)
		g_string_append_printf(out, "\n%s", section->str);
	g_string_truncate(section, 0);
}

void closing_append_process(GString *out, const struct process *process, int columns)
{
	g_autoptr(GString) section = g_string_new(NULL);

	panel_append_title(out, process);
	g_string_append_c(out, '\n');
	panel_append_figures(out, process, columns, false);
	ledger_text_full(section, process, columns);
	append_section(out, section);
	if (process->sites)
		sites_write_overview(section, process->sites, LISTED_SITES, columns);
	append_section(out, section);
	if (process->verdict.kind != VERDICT_UNKNOWN || !process_is_dead(process))
		ledger_text_verdict(section, process, columns);
	panel_append_warnings(section, process, columns);
	append_section(out, section);
}

static int by_peak(const void *a, const void *b)
{
	const struct namesakes *first = a, *second = b;
	int order = (first->peak_balance_bytes < second->peak_balance_bytes) -
		    (first->peak_balance_bytes > second->peak_balance_bytes);

	return order ? order : strcmp(first->comm, second->comm);
}

static void append_program_table(GString *out, const struct closing *closing, GList *programs,
				 int columns)
{
	struct text_table table = { out, columns, (const int[]){ -17, 6, 10, 10, 10, 10, 12, 0 } };

	text_row(table, "%s other process%s, by program; each size is the largest of any one:",
		 units_count(closing->others).text, closing->others == 1 ? "" : "es");
	text_row(table, "  program\tcount\tunmeasured\tpeak\tat end\tpeak RSS\tallocations");
	for (int listed = 0; programs && listed < LISTED_PROGRAMS;
	     programs = programs->next, listed++) {
		const struct namesakes *program = programs->data;

		text_row(table, "  %s\t%s\t%s\t%s\t%s\t%s\t%s", program->comm,
			 units_count(program->processes).text,
			 units_count(program->unmeasured).text,
			 units_bytes(program->peak_balance_bytes).text,
			 units_bytes(program->last_balance_bytes).text,
			 units_bytes(program->peak_rss_bytes).text,
			 units_count(program->allocs).text);
	}
	if (programs)
		text_row(table, "  and %u more programs; --summary lists every process",
			 g_list_length(programs));
}

static void append_program_warnings(GString *out, GList *programs, int columns)
{
	int warned = 0;

	for (; programs; programs = programs->next) {
		const struct namesakes *program = programs->data;

		if (!program->warned || warned++ >= LISTED_WARNINGS)
			continue;

		g_autofree char *more =
			g_strdup_printf(" and %s more", units_count(program->warned - 1).text);
		g_autofree char *text =
			g_strdup_printf("%s (pid %d%s): %s", program->comm, program->warned_pid,
					program->warned > 1 ? more : "", program->warning);

		text_wrap(out, "warning: ", text, columns);
	}
	if (warned > LISTED_WARNINGS)
		g_string_append_printf(out,
				       "warning: %d more programs have warnings; see --summary\n",
				       warned - LISTED_WARNINGS);
}

void closing_append(GString *out, struct closing *closing, int columns)
{
	g_autoptr(GList) programs =
		g_list_sort(g_hash_table_get_values(closing->programs), by_peak);
	figure principal_peak_bytes = FIGURE_ABSENT;

	g_ptr_array_sort(closing->principals, process_compare_ids);
	for (guint i = 0; i < closing->principals->len; i++) {
		const struct process *process = closing->principals->pdata[i];

		g_string_append(out, i ? "\n" : "");
		closing_append_process(out, process, columns);
		principal_peak_bytes = MAX(principal_peak_bytes, process->now.peak_balance_bytes);
	}
	if (!programs)
		return;
	/* Behind a shell or a daemon's first fork, this is the process that the user meant. */
	if (closing->largest->now.peak_balance_bytes > MAX(principal_peak_bytes, NOTABLE_BYTES)) {
		g_string_append(out, "\nThe largest: ");
		closing_append_process(out, closing->largest, columns);
	}
	g_string_append_c(out, '\n');
	append_program_table(out, closing, programs, columns);
	append_program_warnings(out, programs, columns);
}
