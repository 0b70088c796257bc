/*
 * monitor: all that is known of one memory cgroup. Its processes, its group and the cgroups below
 * it share one, so its files are read once for all of them. Counted; for the loop's thread.
 */
#ifndef ACCOUNTD_SOURCES_CGROUP_MONITOR_H
#define ACCOUNTD_SOURCES_CGROUP_MONITOR_H

#include "model/forecast.h"
#include "target/cgroup_charge.h"

enum { MONITOR_KILLS = 64 };

struct seen_kill {
	double time_s;
	bool claimed; /* its victim is known */
};

/* Only monitor.c writes the fields. */
struct cgroup_monitor {
	char *name;   /* the path, cleaned */
	char *folder; /* raw */
	enum cgroup_version version;
	struct cgroup_monitor *parent; /* NULL at the top of what is charged and can be seen */
	bool gone;		       /* it was removed; the last figures stand */

	figure own_limit_bytes;
	figure limit_bytes; /* the tightest of it and those above it */

	/* As of monitor_read_charge(). Its limit and time take in the cgroups above. */
	struct charge charge;
	struct cgroup_monitor *binding; /* whose limit leaves the least room, or NULL */
	struct cgroup_monitor *soonest; /* whose limit its time is to; itself if it has no time */
	figure swap_room_bytes;		/* the swap that it may still get */
	struct forecast forecast;

	/* As of monitor_read_events(). Times are those at which a count was seen to have risen. */
	struct cgroup_events events;
	int64_t kills_seen;
	struct seen_kill kills[MONITOR_KILLS]; /* a ring, of which kills_seen is the head */
	double limit_hit_s;
	struct charge before_kill; /* from shortly before the latest kill */

	/* The rest is private. */
	char *path;
	unsigned users;
	ino_t inode;
	double events_s, limit_s, charge_s;
	struct charge earlier;
	figure room_bytes; /* under its own limit */
};

/* For the nearest cgroup at or above the raw path that is charged; NULL if none can be seen. */
struct cgroup_monitor *monitor_acquire(enum cgroup_version version, const char *path);
struct cgroup_monitor *monitor_acquire_own(void);		    /* the collector's */
GPtrArray *monitor_acquire_below(const struct cgroup_monitor *top); /* each before its children */
struct cgroup_monitor *monitor_acquire_host(void); /* no cgroup: it only counts all kills */
struct cgroup_monitor *monitor_ref(struct cgroup_monitor *monitor);
void monitor_release(struct cgroup_monitor *monitor); /* NULL is fine */

static inline bool monitor_is_host(const struct cgroup_monitor *monitor)
{
	return !monitor->path[0];
}

/* The one that is held for a raw path, which may be NULL; else NULL. It is not acquired. */
struct cgroup_monitor *monitor_find(const char *path);

/* Every one that is held. Free the list, and not its data. */
GList *monitor_list(void);

/* Each also reads the cgroups above, and leaves figures that are younger than max_age_s. */
void monitor_read_events(struct cgroup_monitor *monitor, double max_age_s);
void monitor_read_limit(struct cgroup_monitor *monitor, double max_age_s);
void monitor_read_charge(struct cgroup_monitor *monitor, double max_age_s);

/* Whether its own time is to memory.high, which throttles it before any limit of its own kills. */
bool monitor_is_held_by_high(const struct cgroup_monitor *monitor);

/* Of the kills that were first seen after this time: all, and those with no known victim. */
int64_t monitor_count_kills(const struct cgroup_monitor *monitor, double after_s);
int64_t monitor_count_unclaimed(const struct cgroup_monitor *monitor, double after_s);
void monitor_claim_kill(struct cgroup_monitor *monitor, double after_s);

/* When the latest kill was first seen, or -INFINITY. */
double monitor_latest_kill_s(const struct cgroup_monitor *monitor);

/* Describes a kill in the cgroup that happened after this time. */
struct oom_kill monitor_describe_kill(const struct cgroup_monitor *monitor, double after_s);

#endif
