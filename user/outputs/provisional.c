/*
 * A collector inside a cgroup that is short of memory may be killed with its target, before it
 * writes --summary. So there, the file is kept up to date with the processes that still run, and
 * says "complete": false until the real summary replaces it.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "outputs/files.h"
#include "outputs/summary.h"
#include "sources/cgroup/monitor.h"

enum { LISTED_PROCESSES = 8 };

static const int64_t SHORT_OF_BYTES = INT64_C(1) << 30;
static const double PERIOD_S = 0.5, DUTY = 0.01;

struct provisional {
	struct sink sink;
	struct cgroup_monitor *own_cgroup; /* or NULL */
	struct group *group;		   /* the latest, or NULL */
	GThreadPool *writer;
	double due_s;
};

/* The file is renamed into place, which would replace a link or a device. */
static void write_text(void *text, void *path)
{
	struct stat status;

	if (lstat(path, &status) != 0)
		g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0666,
					 NULL);
	else if (S_ISREG(status.st_mode))
		g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT,
					 (int)status.st_mode & 0777, NULL);
	free(text);
}

static int principals_then_largest(const void *left, const void *right)
{
	const struct process *a = *(struct process *const *)left,
			     *b = *(struct process *const *)right;

	if (process_is_principal(a) != process_is_principal(b))
		return process_is_principal(a) ? -1 : 1;
	return (a->now.rss_bytes < b->now.rss_bytes) - (a->now.rss_bytes > b->now.rss_bytes);
}

static char *describe(const struct provisional *self, const GPtrArray *running)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	g_autoptr(GPtrArray) groups = g_ptr_array_new();
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	g_ptr_array_extend(sorted, (GPtrArray *)running, NULL, NULL);
	g_ptr_array_sort(sorted, principals_then_largest);
	if (self->group)
		g_ptr_array_add(groups, self->group);
	for (guint i = 0; i < MIN(sorted->len, LISTED_PROCESSES); i++)
		summary_write_entry(out, sorted->pdata[i], i == 0);
	summary_write_end(out, groups, false);
	fclose(out);
	return text;
}

static bool is_short_of_memory(struct cgroup_monitor *monitor)
{
	monitor_read_limit(monitor, 5);
	if (!figure_known(monitor->limit_bytes))
		return false;
	monitor_read_charge(monitor, PERIOD_S);
	return monitor->binding &&
	       monitor->binding->charge.limit_bytes - monitor->binding->charge.unreclaimable_bytes <
		       SHORT_OF_BYTES;
}

static void provisional_tick(struct sink *sink, const GPtrArray *running)
{
	struct provisional *self = (struct provisional *)sink;

	if (!self->own_cgroup || !running->len || clock_now_s() < self->due_s ||
	    g_thread_pool_unprocessed(self->writer) || !is_short_of_memory(self->own_cgroup))
		return;

	double start_s = clock_thread_cpu_s();

	g_thread_pool_push(self->writer, describe(self, running), NULL);
	self->due_s = clock_now_s() + MAX(PERIOD_S, (clock_thread_cpu_s() - start_s) / DUTY);
}

static void provisional_group(struct sink *sink, const struct group *group)
{
	struct provisional *self = (struct provisional *)sink;

	group_free(self->group);
	self->group = group_copy(group);
}

static int provisional_close(struct sink *sink)
{
	struct provisional *self = (struct provisional *)sink;

	g_thread_pool_free(self->writer, FALSE, TRUE);
	monitor_release(self->own_cgroup);
	group_free(self->group);
	g_free(self);
	return 0;
}

struct sink *provisional_sink_open(const char *path)
{
	struct provisional *self = g_new(struct provisional, 1);

	*self = (struct provisional){
		.sink = { .tick = provisional_tick,
			  .group = provisional_group,
			  .close = provisional_close },
		.own_cgroup = strcmp(path, "-") == 0 ? NULL : monitor_acquire_own(),
		.writer = g_thread_pool_new(write_text, (void *)path, 1, FALSE, NULL),
	};
	return &self->sink;
}
