#include "collector/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "target/proc_stat.h"

enum { MAX_DEPTH = 4096 };
static const double SCAN_PERIOD_S = 0.25;

struct descendants {
	struct group_source source;
	struct collector *collector;
	GHashTable
		*strangers; /* pid to the inode of its folder, which a reused pid does not share */
	double due_s;
	bool warned;
};

/* Walks up from a process. Neither the collector nor a helper of its own is anyone's descendant. */
static bool has_ancestor(pid_t pid, bool (*matches)(const void *context, pid_t pid),
			 const void *context)
{
	struct proc_stat stat;

	for (int depth = 0; depth < MAX_DEPTH && pid != getpid() && proc_stat_read(pid, &stat) == 0;
	     depth++) {
		if (matches(context, pid = stat.ppid))
			return true;
	}
	return false;
}

static bool is_watched(const void *collector, pid_t pid)
{
	return collector_is_watching(collector, pid);
}

static bool is_listed(const void *context, pid_t pid)
{
	const GArray *pids = context;

	for (guint i = 0; i < pids->len; i++) {
		if (g_array_index(pids, pid_t, i) == pid)
			return true;
	}
	return false;
}

bool descendants_include(const GArray *ancestors, pid_t pid)
{
	return has_ancestor(pid, is_listed, ancestors);
}

GArray *descendants_list(const GArray *ancestors)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));

	for (const char *name; proc && (name = g_dir_read_name(proc));) {
		pid_t pid = (pid_t)strtol(name, NULL, 10);

		if (pid > 0 && !is_listed(ancestors, pid) && descendants_include(ancestors, pid))
			g_array_append_val(pids, pid);
	}
	return pids;
}

/* Returns false for a process that need not be looked at again. */
static bool consider(struct descendants *self, pid_t pid)
{
	if (!has_ancestor(pid, is_watched, self->collector))
		return false;

	int err = collector_watch(self->collector, pid, ROLE_MEMBER);

	if (err && err != -ESRCH && !self->warned) {
		self->warned = true;
		diag_warning("the tree's totals lack process %d, and perhaps others: %s", pid,
			     strerror(-err));
	}
	return err != -ESRCH;
}

static void scan(struct group_source *source)
{
	struct descendants *self = (struct descendants *)source;
	DIR *proc = clock_now_s() < self->due_s ? NULL : opendir("/proc");

	if (!proc)
		return;

	g_autoptr(GHashTable) known = self->strangers;

	self->due_s = clock_now_s() + SCAN_PERIOD_S;
	self->strangers = g_hash_table_new(NULL, NULL);
	for (const struct dirent *entry; (entry = readdir(proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
		void *key = GINT_TO_POINTER(pid), *inode = GSIZE_TO_POINTER(entry->d_ino);

		if (pid > 0 && !collector_is_watching(self->collector, pid) &&
		    (g_hash_table_lookup(known, key) == inode || !consider(self, pid)))
			g_hash_table_insert(self->strangers, key, inode);
	}
	closedir(proc);
}

static void close_descendants(struct group_source *source)
{
	g_hash_table_unref(((struct descendants *)source)->strangers);
	g_free(source);
}

struct group_source *descendants_follow(struct collector *collector)
{
	struct descendants *self = g_new0(struct descendants, 1);

	self->source = (struct group_source){ .scan = scan, .close = close_descendants };
	self->collector = collector;
	self->strangers = g_hash_table_new(NULL, NULL);
	return &self->source;
}
