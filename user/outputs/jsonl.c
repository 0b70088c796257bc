/* --jsonl. It is written in place and flushed at each line, so that it can be followed. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "outputs/files.h"
#include "outputs/summary.h"

struct jsonl {
	struct sink sink;
	const char *path;
	FILE *out;
	bool created; /* by us */
	bool started;
	int err;
};

static void check(struct jsonl *jsonl, bool failed)
{
	if (!failed || jsonl->err)
		return;
	jsonl->err = errno ? -errno : -EIO;
	if (jsonl->err != -EPIPE)
		diag_error("cannot write %s: %s", jsonl->path, strerror(-jsonl->err));
}

static void jsonl_reading(struct sink *sink, const struct process *process)
{
	struct jsonl *jsonl = (struct jsonl *)sink;
	struct stat file;

	if (jsonl->err)
		return;
	/* What the file held stays until there is something to put in its place. */
	if (!jsonl->started && jsonl->out != stdout && !g_str_has_prefix(jsonl->path, "/dev/") &&
	    fstat(fileno(jsonl->out), &file) == 0 && S_ISREG(file.st_mode))
		check(jsonl, ftruncate(fileno(jsonl->out), 0) != 0);
	jsonl->started = true;

	json_t *line = process_to_json(process, false);

	json_dumpf(line, jsonl->out, JSON_COMPACT | SUMMARY_JSON_REALS);
	json_decref(line);
	fputc('\n', jsonl->out);
	check(jsonl, fflush(jsonl->out) != 0 || ferror(jsonl->out));
}

static int jsonl_close(struct sink *sink)
{
	struct jsonl *jsonl = (struct jsonl *)sink;

	if (jsonl->out != stdout)
		check(jsonl, fclose(jsonl->out) != 0);
	if (jsonl->created && !jsonl->started)
		unlink(jsonl->path);

	/* A reader that has had enough, such as head, is no failure. */
	int err = jsonl->err == -EPIPE ? 0 : jsonl->err;

	g_free(jsonl);
	return err;
}

struct sink *jsonl_sink_open(const char *path)
{
	if (outfile_is_precious(path))
		return NULL;

	bool is_stdout = strcmp(path, "-") == 0;
	bool created = !is_stdout && access(path, F_OK) != 0;
	FILE *out = is_stdout ? stdout : fopen(path, "ae");

	if (!out) {
		diag_error("cannot write %s: %s", path, strerror(errno));
		return NULL;
	}

	struct jsonl *jsonl = g_new(struct jsonl, 1);

	*jsonl = (struct jsonl){ .sink = { .reading = jsonl_reading, .close = jsonl_close },
				 .path = path,
				 .out = out,
				 .created = created };
	return &jsonl->sink;
}
