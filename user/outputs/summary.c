/* --summary. Descendants wait in a temporary file, so that memory does not grow with the tree. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/diag.h"
#include "base/outfile.h"
#include "outputs/files.h"
#include "outputs/summary.h"

enum { SUMMARY_FORMAT = 1 };

struct summary {
	struct sink sink;
	struct outfile *file;
	GPtrArray *principals;
	FILE *spool;
	int err;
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

void summary_write_end(FILE *out)
{
	fputs("\n]}\n", out);
}

static void summary_ended(struct sink *sink, struct process *process)
{
	struct summary *summary = (struct summary *)sink;

	if (process_is_principal(process)) {
		g_ptr_array_add(summary->principals, process_ref(process));
		return;
	}
	if (!summary->spool)
		summary->spool = tmpfile();
	if (!summary->spool)
		summary->spool = fdopen(memfd_create("accountd-summary", MFD_CLOEXEC), "w+");
	if (summary->spool)
		summary_write_entry(summary->spool, process, false);
	else
		summary->err = -errno;
}

static int copy_spool(FILE *spool, FILE *out, bool first)
{
	char chunk[16384];

	if (fflush(spool) != 0 || ferror(spool) ||
	    fseek(spool, (long)strlen(SEPARATOR), SEEK_SET) != 0)
		return errno ? -errno : -EIO;
	write_lead(out, first);
	for (size_t length; (length = fread(chunk, 1, sizeof(chunk), spool)) > 0;)
		fwrite(chunk, 1, length, out);
	return ferror(spool) ? -EIO : 0;
}

static int summary_close(struct sink *sink)
{
	struct summary *summary = (struct summary *)sink;
	FILE *out = outfile_stream(summary->file);
	int err = summary->err;

	g_ptr_array_sort(summary->principals, process_compare_ids);
	for (guint i = 0; i < summary->principals->len; i++)
		summary_write_entry(out, summary->principals->pdata[i], i == 0);
	if (summary->spool && !err)
		err = copy_spool(summary->spool, out, !summary->principals->len);
	if (err)
		diag_error("cannot keep the summary in a temporary file: %s", strerror(-err));
	if (err || (!summary->principals->len && !summary->spool)) {
		outfile_discard(summary->file);
	} else {
		summary_write_end(out);
		err = outfile_commit(summary->file);
	}
	if (summary->spool)
		fclose(summary->spool);
	g_ptr_array_unref(summary->principals);
	g_free(summary);
	return err;
}

struct sink *summary_sink_open(const char *path)
{
	struct outfile *file = outfile_open(path);

	if (!file)
		return NULL;

	struct summary *summary = g_new0(struct summary, 1);

	summary->sink = (struct sink){ .ended = summary_ended, .close = summary_close };
	summary->file = file;
	summary->principals = g_ptr_array_new_with_free_func((GDestroyNotify)process_unref);
	return &summary->sink;
}
