#include "sources/cgroup/monitor.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/proc_stat.h"

static const double MOUNTS_LIFETIME_S = 5;
/* The count of a limit's hits rises before that of the kills, and may be read in between. */
static const double HIT_TO_KILL_S = 1;
/* A fall to this share, so soon after a kill, is the victim's memory being freed. */
static const double FREED_SHARE = 0.9, KILL_TO_FREED_S = 10;

/* It lives as long as any monitor. One version serves the memory of the whole host. */
static struct {
	GHashTable *by_path;
	char *mountinfo;
	double mountinfo_s;
} registry;

static char *locate(enum cgroup_version version, const char *path)
{
	if (!registry.mountinfo || clock_now_s() - registry.mountinfo_s > MOUNTS_LIFETIME_S) {
		g_free(registry.mountinfo);
		registry.mountinfo = cgroup_read_text("/proc/self", "mountinfo");
		registry.mountinfo_s = clock_now_s();
	}
	return registry.mountinfo ? cgroup_locate(registry.mountinfo, version, path) : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): a cgroup defers to its parent, up to the root */

static struct cgroup_monitor *acquire_above(enum cgroup_version version, const char *path)
{
	g_autofree char *above = g_path_get_dirname(path);

	return g_str_equal(above, path) ? NULL : monitor_acquire(version, above);
}

/* Takes over the folder and the parent. */
static struct cgroup_monitor *monitor_new(enum cgroup_version version, const char *path,
					  char *folder, struct cgroup_monitor *parent)
{
	struct cgroup_monitor *monitor = g_new(struct cgroup_monitor, 1);

	*monitor = (struct cgroup_monitor){
		.name = text_clean(path, -1),
		.folder = folder,
		.version = version,
		.parent = parent,
		.soonest = monitor,
		.own_limit_bytes = FIGURE_ABSENT,
		.limit_bytes = FIGURE_ABSENT,
		.events = { FIGURE_ABSENT, FIGURE_ABSENT },
		.limit_hit_s = -INFINITY,
		.path = g_strdup(path),
		.users = 1,
		.events_s = -INFINITY,
		.limit_s = -INFINITY,
		.charge_s = -INFINITY,
	};
	charge_clear(&monitor->charge);
	monitor->before_kill = monitor->earlier = monitor->charge;
	forecast_init(&monitor->forecast);
	if (!registry.by_path)
		registry.by_path = g_hash_table_new(g_str_hash, g_str_equal);
	g_hash_table_insert(registry.by_path, monitor->path, monitor);
	monitor_read_events(monitor, 0);
	monitor_read_limit(monitor, 0);
	return monitor;
}

struct cgroup_monitor *monitor_acquire(enum cgroup_version version, const char *path)
{
	struct cgroup_monitor *monitor = monitor_find(path);

	if (monitor)
		return monitor_ref(monitor);

	g_autofree char *folder = locate(version, path);

	if (!folder)
		return NULL;
	if (!cgroup_is_charged(folder, version))
		return acquire_above(version, path);
	return monitor_new(version, path, g_steal_pointer(&folder), acquire_above(version, path));
}

struct cgroup_monitor *monitor_acquire_host(void)
{
	struct cgroup_monitor *monitor = monitor_find("");

	return monitor ? monitor_ref(monitor) : monitor_new(CGROUP_V2, "", g_strdup("/proc"), NULL);
}

struct cgroup_monitor *monitor_acquire_own(void)
{
	g_autofree char *membership = cgroup_read_text("/proc/self", "cgroup");
	enum cgroup_version version;
	g_autofree char *path = membership ? cgroup_memory_path(membership, &version) : NULL;

	return path ? monitor_acquire(version, path) : NULL;
}

GPtrArray *monitor_acquire_below(const struct cgroup_monitor *top)
{
	g_autoptr(GPtrArray) folders = cgroup_list_folders(top->folder);
	GPtrArray *below = g_ptr_array_new_with_free_func((GDestroyNotify)monitor_release);

	for (guint i = 1; i < folders->len; i++) {
		const char *folder = folders->pdata[i];
		g_autofree char *path =
			g_build_filename(top->path, folder + strlen(top->folder), NULL);
		struct cgroup_monitor *monitor = cgroup_is_charged(folder, top->version)
							 ? monitor_acquire(top->version, path)
							 : NULL;

		if (monitor)
			g_ptr_array_add(below, monitor);
	}
	return below;
}

struct cgroup_monitor *monitor_ref(struct cgroup_monitor *monitor)
{
	monitor->users++;
	return monitor;
}

void monitor_release(struct cgroup_monitor *monitor)
{
	if (!monitor || --monitor->users)
		return;
	g_hash_table_remove(registry.by_path, monitor->path);
	if (!g_hash_table_size(registry.by_path)) {
		g_clear_pointer(&registry.by_path, g_hash_table_unref);
		g_clear_pointer(&registry.mountinfo, g_free);
	}
	monitor_release(monitor->parent);
	forecast_clear(&monitor->forecast);
	g_free(monitor->name);
	g_free(monitor->folder);
	g_free(monitor->path);
	g_free(monitor);
}

struct cgroup_monitor *monitor_find(const char *path)
{
	return path && registry.by_path ? g_hash_table_lookup(registry.by_path, path) : NULL;
}

GList *monitor_list(void)
{
	return registry.by_path ? g_hash_table_get_values(registry.by_path) : NULL;
}

static bool is_due(double *read_s, double max_age_s)
{
	double now_s = clock_now_s();

	if (now_s - *read_s < max_age_s)
		return false;
	*read_s = now_s;
	return true;
}

static void note_kills(struct cgroup_monitor *monitor, int64_t count)
{
	if (count <= 0)
		return;
	for (int64_t i = 0; i < MIN(count, MONITOR_KILLS); i++)
		monitor->kills[(monitor->kills_seen + i) % MONITOR_KILLS] =
			(struct seen_kill){ .time_s = clock_now_s() };
	monitor->kills_seen += count;
	monitor->charge.oom_kills = figure_or_zero(monitor->charge.oom_kills) + count;
	/* The latest reading may have been taken while the victim's memory was being freed. */
	monitor->before_kill =
		monitor->earlier.unreclaimable_bytes > monitor->charge.unreclaimable_bytes
			? monitor->earlier
			: monitor->charge;
	/* v1 counts a kill only in the victim's own cgroup. */
	if (monitor->version == CGROUP_V1 && monitor->parent)
		note_kills(monitor->parent, count);
}

/* A service that is restarted gets a new cgroup under the old path, whose counts start at 0. */
static void notice_replacement(struct cgroup_monitor *monitor)
{
	struct stat status;

	if (stat(monitor->folder, &status) != 0 || status.st_ino == monitor->inode)
		return;
	if (monitor->inode) {
		monitor->events = (struct cgroup_events){ 0, 0 };
		forecast_clear(&monitor->forecast);
	}
	monitor->inode = status.st_ino;
}

static struct cgroup_events read_host_events(void)
{
	g_autofree char *vmstat = cgroup_read_text("/proc", "vmstat");
	figure kills = cgroup_key(vmstat, "oom_kill");

	return (struct cgroup_events){ kills, figure_known(kills) ? 0 : FIGURE_ABSENT };
}

void monitor_read_events(struct cgroup_monitor *monitor, double max_age_s)
{
	double previous_s = monitor->events_s;

	if (!is_due(&monitor->events_s, max_age_s))
		return;
	notice_replacement(monitor);

	struct cgroup_events before = monitor->events;
	struct cgroup_events now = monitor_is_host(monitor)
					   ? read_host_events()
					   : cgroup_read_events(monitor->folder, monitor->version);
	bool vanished = !monitor->gone && !figure_known(now.limit_hits);

	/* Read second, a parent has every kill that its child has. */
	if (monitor->parent)
		monitor_read_events(monitor->parent,
				    vanished || now.kills > before.kills ? 0 : max_age_s);
	monitor->gone = !figure_known(now.limit_hits);
	/* A cgroup is often removed as soon as a kill empties it. Under v2 its parent remembers. */
	if (vanished && monitor->version == CGROUP_V2 && monitor->parent)
		note_kills(monitor, MIN(1, monitor_count_kills(monitor->parent, previous_s)));
	if (monitor->gone)
		return;
	monitor->events = now;
	if (figure_minus(now.limit_hits, before.limit_hits) > 0)
		monitor->limit_hit_s = clock_now_s();
	if (figure_known(before.kills))
		note_kills(monitor, figure_minus(now.kills, before.kills));
	else
		monitor->charge.oom_kills = now.kills;
}

static figure tighter(figure a, figure b)
{
	return figure_known(a) && figure_known(b) ? MIN(a, b) : MAX(a, b);
}

void monitor_read_limit(struct cgroup_monitor *monitor, double max_age_s)
{
	if (monitor->gone || !is_due(&monitor->limit_s, max_age_s))
		return;

	figure own_bytes = cgroup_read_limit(monitor->folder, monitor->version);

	if (!figure_known(own_bytes) && !g_file_test(monitor->folder, G_FILE_TEST_EXISTS))
		return;
	monitor->own_limit_bytes = monitor->limit_bytes = own_bytes;
	if (monitor->parent) {
		monitor_read_limit(monitor->parent, max_age_s);
		monitor->limit_bytes = tighter(own_bytes, monitor->parent->limit_bytes);
	}
}

static figure read_swap_room(const struct cgroup_monitor *monitor)
{
	struct sysinfo host = { 0 };

	sysinfo(&host);

	figure room_bytes = (figure)host.freeswap * host.mem_unit;

	for (const struct cgroup_monitor *level = monitor; level && room_bytes > 0;
	     level = level->parent) {
		figure allowed = cgroup_read_swap_limit(level->folder, level->version,
							level->own_limit_bytes);

		room_bytes =
			tighter(room_bytes,
				figure_minus(allowed, figure_or_zero(level->charge.swap_bytes)));
	}
	return MAX(0, room_bytes);
}

bool monitor_is_held_by_high(const struct cgroup_monitor *monitor)
{
	return tighter(monitor->own_limit_bytes, monitor->charge.high_bytes) !=
	       monitor->own_limit_bytes;
}

/* What grew before a kill would hide the growth of the victim's successor. */
static void forget_victim(struct cgroup_monitor *monitor)
{
	if (monitor_latest_kill_s(monitor) > monitor->charge_s - KILL_TO_FREED_S &&
	    (double)monitor->charge.unreclaimable_bytes <
		    FREED_SHARE * (double)monitor->earlier.unreclaimable_bytes)
		forecast_clear(&monitor->forecast);
}

static void update_forecast(struct cgroup_monitor *monitor)
{
	struct charge *charge = &monitor->charge;
	figure ceiling_bytes = tighter(charge->limit_bytes, charge->high_bytes);
	figure capacity_bytes = FIGURE_ABSENT, host_cache_bytes = FIGURE_ABSENT;

	monitor->swap_room_bytes = read_swap_room(monitor);
	monitor->room_bytes = figure_minus(charge->limit_bytes, charge->unreclaimable_bytes);
	if (figure_known(ceiling_bytes))
		capacity_bytes = ceiling_bytes + figure_or_zero(charge->swap_bytes) +
				 monitor->swap_room_bytes;
	if (monitor->version == CGROUP_V1) {
		g_autofree char *meminfo = cgroup_read_text("/proc", "meminfo");

		host_cache_bytes = proc_field_bytes(meminfo ? meminfo : "", "\nSReclaimable:");
	}
	forecast_update(&monitor->forecast, monitor->charge_s, charge, capacity_bytes,
			host_cache_bytes);
}

/* A cgroup above is limited on its own charge, which has this one's siblings in it. */
static void inherit_limits(struct cgroup_monitor *monitor, double max_age_s)
{
	struct cgroup_monitor *above = monitor->parent;
	struct charge *charge = &monitor->charge;

	monitor->binding = figure_known(charge->limit_bytes) ? monitor : NULL;
	monitor->soonest = monitor;
	while (above && !figure_known(above->own_limit_bytes))
		above = above->parent;
	if (!above)
		return;
	monitor_read_charge(above, max_age_s);
	charge->limit_bytes = tighter(charge->limit_bytes, above->charge.limit_bytes);
	if (above->binding &&
	    (!monitor->binding || above->binding->room_bytes < monitor->room_bytes ||
	     !figure_known(monitor->own_limit_bytes)))
		monitor->binding = above->binding;
	if (tighter(charge->time_to_limit_s, above->charge.time_to_limit_s) !=
	    charge->time_to_limit_s) {
		monitor->binding = above->binding;
		monitor->soonest = above->soonest;
		charge->time_to_limit_s = above->charge.time_to_limit_s;
		charge->time_to_limit_error_s = above->charge.time_to_limit_error_s;
	}
}

void monitor_read_charge(struct cgroup_monitor *monitor, double max_age_s)
{
	struct charge charge;

	if (!is_due(&monitor->charge_s, max_age_s))
		return;
	monitor_read_events(monitor, 0);
	monitor_read_limit(monitor, max_age_s);
	if (!cgroup_read_charge(monitor->folder, monitor->version, &charge))
		return;
	charge.oom_kills = monitor->charge.oom_kills;
	monitor->earlier = monitor->charge;
	monitor->charge = charge;
	forget_victim(monitor);
	update_forecast(monitor);
	inherit_limits(monitor, max_age_s);
}

int64_t monitor_count_kills(const struct cgroup_monitor *monitor, double after_s)
{
	int64_t count = 0;

	for (int64_t i = 0; i < MIN(monitor->kills_seen, MONITOR_KILLS); i++)
		count += monitor->kills[i].time_s > after_s;
	return count;
}

int64_t monitor_count_unclaimed(const struct cgroup_monitor *monitor, double after_s)
{
	int64_t count = 0;

	for (int64_t i = 0; i < MIN(monitor->kills_seen, MONITOR_KILLS); i++)
		count += monitor->kills[i].time_s > after_s && !monitor->kills[i].claimed;
	return count;
}

void monitor_claim_kill(struct cgroup_monitor *monitor, double after_s)
{
	for (int64_t i = 0; i < MIN(monitor->kills_seen, MONITOR_KILLS); i++) {
		if (monitor->kills[i].time_s > after_s && !monitor->kills[i].claimed) {
			monitor->kills[i].claimed = true;
			break;
		}
	}
	if (monitor->parent)
		monitor_claim_kill(monitor->parent, after_s);
}

double monitor_latest_kill_s(const struct cgroup_monitor *monitor)
{
	return monitor->kills_seen
		       ? monitor->kills[(monitor->kills_seen - 1) % MONITOR_KILLS].time_s
		       : -INFINITY;
}

struct oom_kill monitor_describe_kill(const struct cgroup_monitor *monitor, double after_s)
{
	struct oom_kill kill = { .limit_bytes = FIGURE_ABSENT, .before = monitor->before_kill };
	const struct cgroup_monitor *hit = NULL;

	/* The counts of a cgroup that is gone are lost, so its limit is only the last resort. */
	for (const struct cgroup_monitor *level = monitor; level; level = level->parent) {
		if (figure_known(level->own_limit_bytes) && (!hit || hit->gone) &&
		    (level->limit_hit_s > after_s - HIT_TO_KILL_S || (level->gone && !hit)))
			hit = level;
	}
	if (hit) {
		kill.limit_bytes = hit->own_limit_bytes;
		if (figure_known(hit->before_kill.charged_bytes))
			kill.before = hit->before_kill;
	}
	g_strlcpy(kill.cgroup, (hit ? hit : monitor)->name, sizeof(kill.cgroup));
	return kill;
}

/* NOLINTEND(misc-no-recursion) */
