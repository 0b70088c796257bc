/*
 * host: has the collector watch every process in /proc but the kernel's threads, and gives those
 * that the user chose ROLE_CHOSEN. Used on the loop's thread; the collector owns it.
 */
#ifndef ACCOUNTD_COLLECTOR_HOST_H
#define ACCOUNTD_COLLECTOR_HOST_H

#include "collector/collector.h"

#define HOST_INTERVAL_S 1.0

/* A process is chosen if any one of these fits it. Either array may be NULL. */
struct host_choice {
	GPtrArray *names;   /* GRegex, searched for in comm and in the executable's file name */
	GPtrArray *cgroups; /* whole components of a cgroup's path; from its root after a '/' */
};

struct host_health {
	bool privileged;    /* it may read the memory of other users' processes */
	unsigned unwatched; /* processes in /proc that could not be opened */
	double scan_time_s; /* when the latest interval began */
};

struct host;

/* The choice must outlive the collector. Returns NULL after reporting why. */
struct host *host_open(struct collector *collector, const struct host_choice *choice);

const struct host_health *host_health(const struct host *host);

/* A sentence on what this collector cannot see, or NULL. */
const char *host_limitation(const struct host *host);

/* Has the census and the call sites run for this one process too; 0 for none. */
void host_inspect(struct host *host, pid_t pid);

#endif
