/* --summary. Descendants wait in a temporary file, so that memory does not grow with the tree. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "base/outqueue.h"
#include "outputs/files.h"
#include "outputs/summary.h"

enum { SUMMARY_FORMAT = 1, BACKLOG_BYTES = 64 << 20 };

struct summary {
	struct sink sink;
	struct outfile *file;
	GPtrArray *principals;
	GPtrArray *groups;
	int spool_fd;
	struct outqueue *spooler; /* writes to a copy of spool_fd */
	bool spooled;
};

static const char SEPARATOR[] = ",\n";

static void write_lead(FILE *out, bool first)
{
	if (first)
		fprintf(out, "{\"format\": %d, \"processes\": [\n", SUMMARY_FORMAT);
	else
		fputs(SEPARATOR, out);
}

void summary_write_entry(FILE *out, const struct process *process, bool first)
{
	json_t *entry = process_to_json(process, true);

	write_lead(out, first);
	json_dumpf(entry, out, JSON_INDENT(1) | SUMMARY_JSON_REALS);
	json_decref(entry);
}

void summary_write_end(FILE *out, const GPtrArray *groups, bool complete)
{
	json_auto_t *list = json_array();

	for (guint i = 0; i < groups->len; i++)
		json_array_append_new(list, group_to_json(groups->pdata[i]));
	fputs("\n], \"groups\": ", out);
	json_dumpf(list, out, JSON_INDENT(1) | SUMMARY_JSON_REALS);
	fprintf(out, ", \"complete\": %s}\n", complete ? "true" : "false");
}

static void summary_group(struct sink *sink, const struct group *group)
{
	if (group->ended)
		g_ptr_array_add(((struct summary *)sink)->groups, group_copy(group));
}

static void summary_ended(struct sink *sink, struct process *process)
{
	struct summary *summary = (struct summary *)sink;

	if (process_is_principal(process)) {
		g_ptr_array_add(summary->principals, process_ref(process));
		return;
	}

	json_auto_t *entry = process_to_json(process, true);
	char *text = json_dumps(entry, JSON_INDENT(1) | SUMMARY_JSON_REALS);
	g_autofree char *separated = g_strconcat(summary->spooled ? SEPARATOR : "", text, NULL);

	outqueue_write(summary->spooler, separated);
	summary->spooled = true;
	free(text);
}

static int copy_spool(int fd, FILE *out, bool first)
{
	char chunk[16384];
	ssize_t length;

	write_lead(out, first);
	for (off_t offset = 0; (length = pread(fd, chunk, sizeof(chunk), offset)) > 0;
	     offset += length)
		fwrite(chunk, 1, length, out);
	return length < 0 ? -errno : 0;
}

static int summary_close(struct sink *sink)
{
	struct summary *summary = (struct summary *)sink;
	FILE *out = outfile_stream(summary->file);
	bool has_entries = summary->principals->len || summary->spooled;
	bool has_cgroup = summary->groups->len &&
			  ((struct group *)summary->groups->pdata[0])->kind == GROUP_CGROUP;
	int64_t dropped;
	int err = outqueue_close(summary->spooler, INFINITY, &dropped);

	g_ptr_array_sort(summary->principals, process_compare_ids);
	for (guint i = 0; i < summary->principals->len; i++)
		summary_write_entry(out, summary->principals->pdata[i], i == 0);
	if (summary->spooled && !err)
		err = copy_spool(summary->spool_fd, out, !summary->principals->len);
	if (err)
		diag_error("cannot keep the summary in a temporary file: %s", strerror(-err));
	if (err || (!has_entries && !has_cgroup)) {
		outfile_discard(summary->file);
	} else {
		if (!has_entries)
			write_lead(out, true);
		summary_write_end(out, summary->groups, true);
		err = outfile_commit(summary->file);
	}
	if (!err && dropped) {
		diag_error(
			"the summary lacks %lld processes, which the disk could not take in time",
			(long long)dropped);
		err = -ENOBUFS;
	}
	close(summary->spool_fd);
	g_ptr_array_unref(summary->principals);
	g_ptr_array_unref(summary->groups);
	g_free(summary);
	return err;
}

struct sink *summary_sink_open(const char *path)
{
	struct outfile *file = outfile_open(path);

	if (!file)
		return NULL;

	struct summary *summary = g_new0(struct summary, 1);

	summary->sink = (struct sink){ .group = summary_group,
				       .ended = summary_ended,
				       .close = summary_close };
	summary->file = file;
	summary->spool_fd = open(g_get_tmp_dir(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (summary->spool_fd < 0)
		summary->spool_fd = memfd_create("accountd-summary", MFD_CLOEXEC);
	summary->spooler =
		outqueue_new(fcntl(summary->spool_fd, F_DUPFD_CLOEXEC, 0), BACKLOG_BYTES);
	summary->principals = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	summary->groups = g_ptr_array_new_with_free_func((GDestroyNotify)group_free);
	return &summary->sink;
}
