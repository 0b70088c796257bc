/*
 * The source of a process's cgroup and its memory limit. Both seldom change, and many processes
 * share one cgroup, so each is looked up only now and then, and each limit once for all of them.
 */
#include "base/text.h"
#include "model/source.h"
#include "target/cgroup_files.h"
#include "target/target.h"

static const double FIRST_REFRESH_S = 0.5, REFRESH_S = 5, HOST_REFRESH_S = 30;

/* Dropped whole when it is REFRESH_S old, and with its last user. */
static struct {
	size_t users;
	double expires_s;
	char *mountinfo;
	GHashTable *limits; /* path to figure; one version serves the memory of the whole host */
} cache;

struct membership {
	double expires_s; /* 0 before the first look */
};

static void cache_clear(void)
{
	g_clear_pointer(&cache.mountinfo, g_free);
	g_clear_pointer(&cache.limits, g_hash_table_unref);
}

static figure cached_limit(enum cgroup_version version, const char *path, double now_s)
{
	figure *limit;

	if (!cache.limits || now_s >= cache.expires_s) {
		cache_clear();
		cache.expires_s = now_s + REFRESH_S;
		cache.limits = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
		g_file_get_contents("/proc/self/mountinfo", &cache.mountinfo, NULL, NULL);
	}
	if (!cache.mountinfo)
		return FIGURE_ABSENT;
	limit = g_hash_table_lookup(cache.limits, path);
	if (!limit) {
		limit = g_new(figure, 1);
		*limit = cgroup_limit_bytes(cache.mountinfo, version, path);
		g_hash_table_insert(cache.limits, g_strdup(path), limit);
	}
	return *limit;
}

static void *cgroup_open(struct process *process, const struct settings *settings)
{
	(void)process;
	(void)settings;
	cache.users++;
	return g_new0(struct membership, 1);
}

static double lifetime_s(const struct membership *membership, const struct process *process)
{
	/* A launcher often moves its child just after the fork. */
	if (membership->expires_s == 0)
		return FIRST_REFRESH_S;
	/* The pid spreads the host's look-ups over many readings. */
	return process->plan.attention == ATTENTION_GLANCE ? HOST_REFRESH_S + process->pid % 16
							   : REFRESH_S;
}

static void cgroup_read(void *state, struct process *process)
{
	struct membership *membership = state;
	g_autofree char *text = NULL, *path = NULL;
	double now_s = process->now.time_s;
	enum cgroup_version version;

	if (now_s < membership->expires_s)
		return;
	membership->expires_s = now_s + lifetime_s(membership, process);
	if (target_read_proc(process->target, "cgroup", &text))
		return;
	path = cgroup_memory_path(text, &version);
	if (!path)
		return;
	g_free(process->cgroup);
	process->cgroup = text_clean(path, -1);
	process->now.cgroup_limit_bytes = cached_limit(version, path, now_s);
}

static void cgroup_close(void *state)
{
	g_free(state);
	if (!--cache.users)
		cache_clear();
}

const struct source source_cgroup = {
	.open = cgroup_open,
	.read = cgroup_read,
	.close = cgroup_close,
};
