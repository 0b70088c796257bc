#include "outputs/terminal/closing.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "outputs/ledger/ledger_text.h"
#include "outputs/sites/table.h"
#include "outputs/terminal/answer.h"
#include "outputs/terminal/group_text.h"
#include "outputs/terminal/panel.h"

enum { MAX_PROGRAMS = 1000, LISTED_PROGRAMS = 10, LISTED_WARNINGS = 8 };
enum { NOTABLE_BYTES = 1 << 20 };

/* The other processes that share a name. */
struct namesakes {
	char comm[64];
	int64_t processes;
	int64_t unmeasured;
	int64_t warned;
	const char *problem;	   /* of the last that had one */
	figure peak_balance_bytes; /* the highest of any, like the next two */
	figure last_balance_bytes;
	figure peak_rss_bytes;
	int64_t error_bytes; /* the widest bound of any estimate among them */
	figure allocs;
	char *warning; /* one that makes a figure partial, of the first process that had one */
	pid_t warned_pid;
};

struct closing {
	GPtrArray *principals;
	GHashTable *programs;
	struct process *notable; /* of the others: the largest with a problem, or else of all */
	int64_t others;
	bool peaks_lag; /* by much, in one of the others */
	struct sites_style style;
	struct group *group; /* or NULL */
};

static void program_free(void *data)
{
	g_free(((struct namesakes *)data)->warning);
	g_free(data);
}

struct closing *closing_new(struct sites_style style)
{
	struct closing *closing = g_new0(struct closing, 1);

	closing->style = style;
	closing->principals = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	closing->programs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, program_free);
	return closing;
}

void closing_free(struct closing *closing)
{
	g_ptr_array_unref(closing->principals);
	g_hash_table_unref(closing->programs);
	process_unref(closing->notable);
	group_free(closing->group);
	g_free(closing);
}

void closing_set_group(struct closing *closing, const struct group *group)
{
	group_free(closing->group);
	closing->group = group_copy(group);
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

static bool is_more_notable(const struct process *process, const struct process *other)
{
	if (!other || answer_is_problem(process) != answer_is_problem(other))
		return !other || answer_is_problem(process);
	if (process->now.peak_balance_bytes != other->now.peak_balance_bytes)
		return process->now.peak_balance_bytes > other->now.peak_balance_bytes;
	return process->now.peak_rss_bytes > other->now.peak_rss_bytes;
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
	if (process_is_estimated(process))
		program->error_bytes =
			MAX(program->error_bytes,
			    MAX(process->peak_balance_error_bytes, now->balance_error_bytes));
	else
		closing->peaks_lag |= process_peak_error_bytes(process) > 0;
	program->peak_rss_bytes = MAX(program->peak_rss_bytes, now->peak_rss_bytes);
	if (figure_known(now->allocs) &&
	    __builtin_add_overflow(MAX(program->allocs, 0), now->allocs, &program->allocs))
		program->allocs = INT64_MAX;
	note_warning(program, process);
	if (answer_is_problem(process))
		program->problem = answer_problem(process);
	if (is_more_notable(process, closing->notable)) {
		process_unref(closing->notable);
		closing->notable = process_ref(process);
	}
}

/* Sets what follows apart by a blank line, if anything follows. */
static void append_section(GString *out, GString *section)
{
	if (section->len)
		g_string_append_printf(out, "\n%s", section->str);
	g_string_truncate(section, 0);
}

static void append_process(GString *out, const char *prefix, const struct process *process,
			   struct sites_style style, int columns)
{
	g_autoptr(GString) section = g_string_new(NULL);
	g_autoptr(GString) title = g_string_new(prefix);

	panel_append_title(title, process);
	text_row((struct text_table){ out, columns, (const int[]){ -1, 0 } }, "%s", title->str);
	answer_append(out, answer_of(process), ANSWER_WHOLE, columns);
	answer_append_warnings(out, process, columns);
	panel_append_figures(section, process, columns, false);
	append_section(out, section);
	ledger_text_full(section, process, columns);
	append_section(out, section);
	if (process->sites)
		sites_write_overview(section, process->sites, process->peak_sites, style, columns);
	append_section(out, section);
}

void closing_append_process(GString *out, const struct process *process, struct sites_style style,
			    int columns)
{
	append_process(out, "", process, style, columns);
}

static int problems_then_largest(const void *a, const void *b)
{
	const struct namesakes *first = a, *second = b;

	if (!first->problem != !second->problem)
		return first->problem ? -1 : 1;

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

		text_row(table, "  %s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", program->comm,
			 units_count(program->processes).text,
			 units_count(program->unmeasured).text,
			 units_bytes(program->peak_balance_bytes).text,
			 units_bytes(program->last_balance_bytes).text,
			 units_bytes(program->peak_rss_bytes).text,
			 units_count(program->allocs).text, program->problem ?: "");
		if (program->error_bytes)
			g_string_append_printf(out, "    (estimates, +/- %s)\n",
					       units_bytes(program->error_bytes).text);
	}
	if (programs)
		text_row(table, "  and %u more programs; --summary lists every process",
			 g_list_length(programs));
	if (closing->peaks_lag)
		text_row(table, "  A peak may be off by %s a thread.",
			 units_bytes(PEAK_LAG_BYTES).text);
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

static int problems_first(const void *a, const void *b)
{
	return answer_is_problem(*(struct process *const *)b) -
	       answer_is_problem(*(struct process *const *)a);
}

/* The group, and in full only the member with a problem, so that any number fit one screen. */
static void append_named_group(GString *out, const struct closing *closing, const char *prefix,
			       int columns)
{
	const struct group *group = closing->group;
	pid_t first_pid =
		group->members->len ? g_array_index(group->members, struct group_member, 0).pid : 0;
	const struct process *shown =
		closing->notable && answer_is_problem(closing->notable) ? closing->notable : NULL;

	group_text_append(out, prefix, group, columns);
	for (guint i = 0; i < closing->principals->len; i++) {
		const struct process *process = closing->principals->pdata[i];

		if (process->pid == first_pid &&
		    (answer_is_problem(process) || group->members->len == 1))
			shown = process;
	}
	if (shown) {
		g_string_append_c(out, '\n');
		append_process(out, "", shown, closing->style, columns);
	}
}

static void append_processes(GString *out, struct closing *closing, const char *prefix, int columns)
{
	g_autoptr(GPtrArray) shown = g_ptr_array_new();
	struct process *notable = closing->notable;
	figure notable_bytes = NOTABLE_BYTES;

	g_ptr_array_extend(shown, closing->principals, NULL, NULL);
	g_ptr_array_sort(shown, process_compare_ids);
	for (guint i = 0; i < shown->len; i++)
		notable_bytes = MAX(notable_bytes,
				    ((struct process *)shown->pdata[i])->now.peak_balance_bytes);
	/* Behind a shell or a daemon's first fork, this is the process that the user meant. */
	if (notable &&
	    (answer_is_problem(notable) || notable->now.peak_balance_bytes > notable_bytes))
		g_ptr_array_add(shown, notable);
	g_ptr_array_sort(shown, problems_first);
	for (guint i = 0; i < shown->len; i++) {
		const char *role = !notable || shown->pdata[i] != notable ? ""
				   : answer_is_problem(notable)		  ? "Another process: "
									  : "The largest: ";

		g_string_append(out, i ? "\n" : "");
		append_process(out, i ? role : prefix, shown->pdata[i], closing->style, columns);
	}
}

void closing_append(GString *out, struct closing *closing, const char *prefix, int columns)
{
	g_autoptr(GList) programs =
		g_list_sort(g_hash_table_get_values(closing->programs), problems_then_largest);
	const struct group *group = closing->group;
	bool group_leads = group && group_has_own_finding(group);

	if (group && !group->implied) {
		append_named_group(out, closing, prefix, columns);
		append_program_warnings(out, programs, columns);
		return;
	}
	if (group_leads) {
		group_text_append(out, prefix, group, columns);
		g_string_append_c(out, '\n');
	}
	append_processes(out, closing, group_leads ? "" : prefix, columns);
	if (!programs)
		return;
	g_string_append_c(out, '\n');
	if (group && !group_leads && group->members->len > 1)
		group_text_append_totals(out, group, columns);
	append_program_table(out, closing, programs, columns);
	append_program_warnings(out, programs, columns);
}
