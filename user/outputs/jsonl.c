/* --jsonl. Each line is written in place as soon as the file takes it, so that it can be followed.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "base/outqueue.h"
#include "base/units.h"
#include "outputs/files.h"
#include "outputs/summary.h"

enum { BACKLOG_BYTES = 16 << 20, LISTED_SITES = 20 };

struct jsonl {
	struct sink sink;
	const char *path;
	struct outqueue *queue;
	bool unused; /* we made the file, and have written nothing to it */
	int64_t dropped_lines;
	int err;
};

/* A reader that has had enough, such as head, is no failure. */
static void report_once(struct jsonl *jsonl, int err)
{
	if (err && !jsonl->err && err != -EPIPE)
		diag_error("cannot write %s: %s", jsonl->path, strerror(-err));
	jsonl->err = err;
}

static void jsonl_reading(struct sink *sink, const struct process *process)
{
	struct jsonl *jsonl = (struct jsonl *)sink;

	report_once(jsonl, outqueue_error(jsonl->queue));
	if (jsonl->err)
		return;

	json_auto_t *object = process_to_json(process, false);

	json_object_set_new(object, "dropped_lines", json_integer(jsonl->dropped_lines));
	/* Call sites are long, so only the last line of a process that the user named has any. */
	if (process->state != PROCESS_RUNNING && process_is_principal(process))
		json_object_set_new(object, "peak_sites",
				    process->peak_sites
					    ? sites_to_json(process->peak_sites, LISTED_SITES)
					    : json_null());

	char *text = json_dumps(object, JSON_COMPACT | SUMMARY_JSON_REALS);
	g_autofree char *line = g_strconcat(text, "\n", NULL);

	free(text);
	jsonl->unused = false;
	if (!outqueue_write(jsonl->queue, line) && !jsonl->dropped_lines++)
		diag_warning("--jsonl %s is 16 MiB behind; lines are dropped until it catches up",
			     jsonl->path);
}

static int jsonl_close(struct sink *sink)
{
	g_autofree struct jsonl *jsonl = (struct jsonl *)sink;

	report_once(jsonl, outqueue_close(jsonl->queue, OUTQUEUE_GRACE_S, &jsonl->dropped_lines));
	if (jsonl->unused)
		unlink(jsonl->path);
	if (jsonl->err)
		return jsonl->err == -EPIPE ? 0 : jsonl->err;
	if (!jsonl->dropped_lines)
		return 0;
	diag_error("--jsonl %s lacks %s lines, which it did not take in time", jsonl->path,
		   units_count(jsonl->dropped_lines).text);
	diag_hint("read it as it comes, or use a longer --interval");
	return -ENOBUFS;
}

struct sink *jsonl_sink_open(const char *path)
{
	if (outfile_is_precious(path))
		return NULL;

	bool is_stdout = strcmp(path, "-") == 0;
	bool is_new = !is_stdout && access(path, F_OK) != 0;
	struct outqueue *queue = is_stdout ? outqueue_new(STDOUT_FILENO, BACKLOG_BYTES)
					   : outqueue_open(path, BACKLOG_BYTES);

	if (!queue) {
		diag_error("cannot write %s: %s", path, strerror(errno));
		return NULL;
	}

	struct jsonl *jsonl = g_new(struct jsonl, 1);

	*jsonl = (struct jsonl){ .sink = { .reading = jsonl_reading, .close = jsonl_close },
				 .path = path,
				 .queue = queue,
				 .unused = is_new };
	return &jsonl->sink;
}
