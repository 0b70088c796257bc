/*
 * Each sample of the allocation counter becomes a reading. Comet logs its pools' total right after
 * it on the same thread, and only such a pair gives balance minus reserved: against an older total,
 * a new sample would show an excess that never was.
 */
#include "recording/comet.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/diag.h"
#include "base/progress.h"
#include "base/units.h"

enum { MAX_LINE_BYTES = 64 * 1024, MAX_WAITING_THREADS = 4096, MAX_OPEN_RUNS = 65536 };

/* In rising order of preference, as far as COUNTER_NATIVE. */
enum counter { COUNTER_NONE, COUNTER_JEMALLOC, COUNTER_NATIVE, COUNTER_RESERVED };

struct comet_sample {
	enum counter counter;
	int64_t pid;
	int64_t tid;
	double time_s;
	int64_t bytes;
};

/* A reading that waits for its thread's total. */
struct waiting {
	int64_t id;
	struct reading reading;
};

/* The events of one pid, from one start of Comet. */
struct comet_run {
	struct process *process;
	enum counter counter;
	GHashTable *waiting; /* by tid */
	int64_t readings;
	figure peak_reserved_bytes;
};

struct import {
	struct store *store;
	GHashTable *runs; /* by pid */
	int64_t readings;
	int64_t run_count;
	int64_t line;
	int64_t bad_lines;
	int64_t first_bad_line;
};

static void run_free(void *data)
{
	struct comet_run *run = data;

	process_unref(run->process);
	g_hash_table_unref(run->waiting);
	g_free(run);
}

static struct comet_run *find_run(struct import *import, int64_t pid)
{
	struct comet_run *run = g_hash_table_lookup(import->runs, GSIZE_TO_POINTER(pid));

	if (run)
		return run;
	if (g_hash_table_size(import->runs) == MAX_OPEN_RUNS)
		store_fail(import->store, "it has over 65,536 processes");
	run = g_new0(struct comet_run, 1);
	run->process = process_new((pid_t)pid, ROLE_NAMED);
	run->process->id = ++import->run_count;
	run->process->state = PROCESS_LEFT;
	run->process->inherited_bytes = FIGURE_ABSENT;
	g_strlcpy(run->process->comm, "comet", sizeof(run->process->comm));
	run->waiting = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	run->peak_reserved_bytes = FIGURE_ABSENT;
	g_hash_table_insert(import->runs, GSIZE_TO_POINTER(pid), run);
	return run;
}

/* Starts again, so that every figure comes from one counter. */
static void prefer_counter(struct import *import, struct comet_run *run,
			   const struct comet_sample *sample)
{
	struct process *process = run->process;

	if (run->readings)
		store_delete_owned(import->store, &table_readings, (int64_t)process->id);
	g_hash_table_remove_all(run->waiting);
	run->counter = sample->counter;
	run->readings = 0;
	process->source = sample->counter == COUNTER_NATIVE ? SOURCE_SHIM : SOURCE_HEAP;
	process->first_seen_s = process->now.time_s = sample->time_s;
	process->now.allocator_bytes = FIGURE_ABSENT;
	process->peak_unreserved_bytes = FIGURE_ABSENT;
}

static void put_reading(struct import *import, const struct process *process,
			const struct waiting *waiting)
{
	struct reading_row row = { waiting->reading, process->source };

	store_put(import->store, &table_readings, waiting->id, (int64_t)process->id, &row);
}

static void add_allocated(struct import *import, struct comet_run *run,
			  const struct comet_sample *sample)
{
	struct reading *now = &run->process->now;

	if (sample->counter < run->counter)
		return;
	if (sample->counter > run->counter)
		prefer_counter(import, run, sample);
	/* Threads take their times before they take the log's lock. */
	now->time_s = MAX(now->time_s, sample->time_s);
	if (run->counter == COUNTER_NATIVE) {
		now->balance_bytes = sample->bytes;
		now->peak_balance_bytes = MAX(now->peak_balance_bytes, sample->bytes);
	} else {
		now->allocator_bytes = sample->bytes;
	}

	struct waiting waiting = { ++import->readings, *now };

	run->readings++;
	put_reading(import, run->process, &waiting);
	if (g_hash_table_size(run->waiting) == MAX_WAITING_THREADS)
		g_hash_table_remove_all(run->waiting);
	g_hash_table_insert(run->waiting, GSIZE_TO_POINTER(sample->tid),
			    g_memdup2(&waiting, sizeof(waiting)));
}

static void add_reserved(struct import *import, struct comet_run *run,
			 const struct comet_sample *sample)
{
	struct process *process = run->process;
	struct waiting *waiting = g_hash_table_lookup(run->waiting, GSIZE_TO_POINTER(sample->tid));

	process->now.reserved_bytes = sample->bytes;
	run->peak_reserved_bytes = MAX(run->peak_reserved_bytes, sample->bytes);
	if (!waiting)
		return;

	struct reading *reading = &waiting->reading;

	reading->reserved_bytes = sample->bytes;
	reading->unreserved_bytes =
		MAX(reading->balance_bytes, reading->allocator_bytes) - sample->bytes;
	if (reading->unreserved_bytes > process->peak_unreserved_bytes) {
		process->peak_unreserved_bytes = reading->unreserved_bytes;
		process->peak_unreserved_time_s = reading->time_s;
	}
	put_reading(import, process, waiting);
	g_hash_table_remove(run->waiting, GSIZE_TO_POINTER(sample->tid));
}

static void explain(const struct import *import, struct comet_run *run)
{
	struct process *process = run->process;

	process->verdict =
		(struct verdict){ .finding = "A trace holds no RSS, so there is no verdict." };
	if (run->counter == COUNTER_NATIVE)
		process_warn(process, "trace", WARNING_NOTE,
			     "The balance is the trace's %s, and its peak that of the samples.",
			     COMET_NATIVE);
	else
		process_warn(process, "trace", WARNING_NOTE,
			     "The trace has no %s, so %s stands in for the balance, with "
			     "jemalloc's rounding and caches.",
			     COMET_NATIVE, COMET_JEMALLOC);
	if (!figure_known(run->peak_reserved_bytes))
		process_warn(process, "trace-total", WARNING_NOTE,
			     "The trace has no %s, so what was reserved is not known: counters of "
			     "single threads repeat a shared pool, and cannot be summed.",
			     COMET_RESERVED);
	if (import->bad_lines)
		process_warn(
			process, "trace-lines", WARNING_BALANCE_PARTIAL,
			"Counter lines that could not be read were left out: %s, from line %s.",
			units_count(import->bad_lines).text,
			units_count(import->first_bad_line).text);
}

static gboolean finish_run(void *pid, void *value, void *context)
{
	struct import *import = context;
	struct comet_run *run = value;
	struct process *process = run->process;
	int64_t id = (int64_t)process->id;
	struct pool pool = { .name = "comet",
			     .reserved_bytes = process->now.reserved_bytes,
			     .peak_bytes = run->peak_reserved_bytes,
			     .limit_bytes = FIGURE_ABSENT };

	(void)pid;
	if (!run->readings)
		return TRUE;
	if (figure_known(pool.peak_bytes))
		g_array_append_val(process->pools, pool);
	explain(import, run);

	struct process_row row = {
		.process = *process,
		.end_order = FIGURE_ABSENT,
		.ledger_id = FIGURE_ABSENT,
		.first_snapshot_id = FIGURE_ABSENT,
		.largest_snapshot_id = FIGURE_ABSENT,
		.last_snapshot_id = FIGURE_ABSENT,
	};

	store_put(import->store, &table_processes, id, 0, &row);
	for (const struct table_list *list = process_lists; list->table; list++) {
		const GArray *rows = table_list_of(list, process);

		for (guint i = 0; i < rows->len; i++)
			store_put(import->store, list->table, 0, id,
				  rows->data + i * list->table->row_bytes);
	}
	return TRUE;
}

static void finish_runs(struct import *import)
{
	g_hash_table_foreach_remove(import->runs, finish_run, import);
	import->bad_lines = 0;
}

static enum counter counter_named(const char *name)
{
	return strcmp(name, COMET_NATIVE) == 0	   ? COUNTER_NATIVE
	       : strcmp(name, COMET_JEMALLOC) == 0 ? COUNTER_JEMALLOC
	       : strcmp(name, COMET_RESERVED) == 0 ? COUNTER_RESERVED
						   : COUNTER_NONE;
}

/* False if the text is not one sound event. The counter is COUNTER_NONE for any other event. */
static bool parse_event(const char *text, struct comet_sample *sample)
{
	json_error_t end;
	json_auto_t *event = json_loads(text, JSON_DISABLE_EOF_CHECK, &end);
	const char *name, *phase;
	json_int_t pid = 1, tid = 0, bytes = -1;
	double time_us = 0;

	if (!event || strchr(text + end.position, '{') ||
	    json_unpack(event, "{ss ss}", "name", &name, "ph", &phase) != 0)
		return false;
	sample->counter = strcmp(phase, "C") == 0 ? counter_named(name) : COUNTER_NONE;
	if (sample->counter == COUNTER_NONE)
		return true;
	if (json_unpack(event, "{s?I sI sF s{sI}}", "pid", &pid, "tid", &tid, "ts", &time_us,
			"args", name, &bytes) != 0)
		return false;
	*sample = (struct comet_sample){ sample->counter, pid, tid, time_us / 1e6, bytes };
	return bytes >= 0 && time_us >= 0;
}

static void add_line(struct import *import, const char *line, bool whole)
{
	/* Comet appends to the file that it finds, even in the middle of a cut-off line. */
	const char *restart = strstr(line, "[ { \"name\"");
	struct comet_sample sample;

	if (restart) {
		finish_runs(import);
		line = restart;
	}
	line = strchr(line, '{');
	if (!line || !(strstr(line, COMET_NATIVE) || strstr(line, COMET_JEMALLOC) ||
		       strstr(line, COMET_RESERVED)))
		return;
	if (!parse_event(line, &sample)) {
		if (whole && !import->bad_lines++)
			import->first_bad_line = import->line;
	} else if (sample.counter == COUNTER_RESERVED) {
		add_reserved(import, find_run(import, sample.pid), &sample);
	} else if (sample.counter != COUNTER_NONE) {
		add_allocated(import, find_run(import, sample.pid), &sample);
	}
}

/* Reads to the end of the next event, or of the line if that comes first. Returns the length. */
static size_t read_event(FILE *file, char text[MAX_LINE_BYTES], bool *whole)
{
	bool quoted = false, escaped = false;
	size_t length = 0;
	int depth = 0, c;

	*whole = false;
	while (!*whole && length < MAX_LINE_BYTES - 1 && (c = getc_unlocked(file)) != EOF) {
		text[length++] = (char)c;
		quoted ^= c == '"' && !escaped;
		escaped = c == '\\' && !escaped;
		depth += quoted ? 0 : (c == '{') - (c == '}');
		*whole = c == '\n' || (c == '}' && !quoted && !depth);
	}
	text[length] = '\0';
	return length;
}

static void add_lines(struct import *import, FILE *file)
{
	char line[MAX_LINE_BYTES];
	struct stat status;
	struct progress progress =
		progress_start("importing", fstat(fileno(file), &status) == 0 ? status.st_size : 0);
	int64_t done_bytes = 0;
	size_t length;
	bool whole;

	import->line = 1;
	while (!store_error(import->store) && (length = read_event(file, line, &whole))) {
		if (!whole && length == MAX_LINE_BYTES - 1)
			store_fail(import->store, "an event is over 64 KiB");
		add_line(import, line, whole);
		import->line += line[length - 1] == '\n';
		done_bytes += (int64_t)length;
		progress_update(&progress, done_bytes);
	}
	progress_end(&progress);
	if (ferror(file))
		store_fail(import->store, strerror(errno));
}

/* Reads as far as the opening bracket, past a byte order mark and white space. */
static bool opens_as_trace(FILE *file, const char *name)
{
	int c;

	while ((c = getc(file)) > 0 && strchr("\xef\xbb\xbf \t\r\n", c))
		;
	if (c == '[')
		return true;
	if (ferror(file))
		diag_error("cannot read %s: %s", name, strerror(errno));
	else if (c == EOF)
		diag_error("%s is empty", name);
	else
		diag_error("%s is neither a recording nor a Comet trace", name);
	diag_hint("a recording is a file from --record; a trace is plain text that opens with '['");
	return false;
}

struct store *comet_import(FILE *file, const char *name)
{
	if (!opens_as_trace(file, name))
		return NULL;

	struct recording_row header = { .accountd_version = ACCOUNTD_VERSION, .complete = true };
	struct import import = {
		.store = store_create(NULL),
		.runs = g_hash_table_new_full(NULL, NULL, NULL, run_free),
	};

	store_begin(import.store);
	store_put(import.store, &table_recording, 1, 0, &header);
	add_lines(&import, file);
	finish_runs(&import);
	g_hash_table_unref(import.runs);
	if (!import.readings)
		store_fail(import.store, "it has no " COMET_NATIVE " or " COMET_JEMALLOC
					 " counter, in an event that is all on one line");
	if (store_commit(import.store))
		return import.store;
	diag_error("cannot read the trace %s: %s", name, store_error(import.store));
	store_close(import.store);
	return NULL;
}
