#include "collector/host.h"

#include <dirent.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/diag.h"
#include "collector/host_match.h"
#include "target/proc_stat.h"
#include "target/refusal.h"

enum {
	RETRY_S = 10,
	PROCESS_DESCRIPTORS = 7, /* its pidfd, root, status, statm, pagemap, mem and page */
	SPARE_DESCRIPTORS = 64,	 /* for clients, outputs and jobs */
};

/* An entry of /proc that the collector does not watch. */
struct passed {
	ino_t inode; /* a new process under the same pid has another */
	double seen_s;
	double failed_s; /* negative for a kernel thread or a zombie, which is never tried again */
};

/* What a process was like when the choice was last applied to it. */
struct judged {
	unsigned image;
	char *comm;
	char *cgroup;
	bool chosen;
};

struct host {
	struct sink sink;
	struct collector *collector;
	const struct host_choice *choice;
	DIR *proc;
	GHashTable *passed; /* pid to struct passed */
	GHashTable *judged; /* pid to struct judged */
	pid_t inspected;
	int64_t room; /* how many more processes there are descriptors for */
	struct host_health health;
};

static int watch(struct host *host, pid_t pid)
{
	struct proc_stat stat;

	if (proc_stat_read(pid, &stat) == 0 && stat.kernel_thread)
		return -ESRCH;

	int err = host->room > 0 ? collector_watch(host->collector, pid, ROLE_HOST) : -EMFILE;

	host->room -= !err;
	return err;
}

static void consider(struct host *host, pid_t pid, ino_t inode)
{
	double now_s = host->health.scan_time_s;
	struct passed *passed = g_hash_table_lookup(host->passed, GINT_TO_POINTER(pid));

	if (!passed || passed->inode != inode ||
	    (passed->failed_s >= 0 && now_s - passed->failed_s > RETRY_S)) {
		int err = watch(host, pid);

		if (!err)
			return;
		passed = g_new(struct passed, 1);
		*passed = (struct passed){ .inode = inode, .failed_s = err == -ESRCH ? -1 : now_s };
		g_hash_table_replace(host->passed, GINT_TO_POINTER(pid), passed);
	}
	passed->seen_s = now_s;
	host->health.unwatched += passed->failed_s >= 0;
}

static gboolean was_not_seen(void *pid, void *passed, void *health)
{
	(void)pid;
	return ((struct passed *)passed)->seen_s < ((struct host_health *)health)->scan_time_s;
}

static void scan(void *context)
{
	struct host *host = context;

	host->health.scan_time_s = clock_now_s();
	host->health.unwatched = 0;
	rewinddir(host->proc);
	for (const struct dirent *entry; (entry = readdir(host->proc));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && !collector_is_watching(host->collector, pid))
			consider(host, pid, entry->d_ino);
	}
	g_hash_table_foreach_remove(host->passed, was_not_seen, &host->health);
}

static void judged_free(void *data)
{
	struct judged *judged = data;

	g_free(judged->comm);
	g_free(judged->cgroup);
	g_free(judged);
}

/* A child is born with its parent's name and cgroup, so the answer can change. */
static bool is_chosen(struct host *host, const struct process *process)
{
	if (!host->choice->names && !host->choice->cgroups)
		return false;

	struct judged *judged = g_hash_table_lookup(host->judged, GINT_TO_POINTER(process->pid));

	if (!judged || judged->image != process->image ||
	    strcmp(judged->comm, process->comm) != 0 ||
	    g_strcmp0(judged->cgroup, process->cgroup) != 0) {
		judged = g_new(struct judged, 1);
		*judged = (struct judged){
			.image = process->image,
			.comm = g_strdup(process->comm),
			.cgroup = g_strdup(process->cgroup),
			.chosen = process->pid != getpid() && host_match(host->choice, process),
		};
		g_hash_table_replace(host->judged, GINT_TO_POINTER(process->pid), judged);
	}
	return judged->chosen;
}

static void assign_role(struct sink *sink, const struct process *process)
{
	struct host *host = (struct host *)sink;
	enum process_role role = ROLE_HOST;

	if (process->state != PROCESS_RUNNING)
		return;
	if (is_chosen(host, process))
		role = ROLE_CHOSEN;
	else if (process->pid == host->inspected)
		role = ROLE_OPENED;
	if (role != process->role)
		collector_set_role(host->collector, process->pid, role);
}

static void forget(struct sink *sink, struct process *process)
{
	struct host *host = (struct host *)sink;

	host->room++;
	g_hash_table_remove(host->judged, GINT_TO_POINTER(process->pid));
	if (process->pid == host->inspected)
		host->inspected = 0;
}

static int host_close(struct sink *sink)
{
	struct host *host = (struct host *)sink;

	closedir(host->proc);
	g_hash_table_unref(host->passed);
	g_hash_table_unref(host->judged);
	g_free(host);
	return 0;
}

/* A service may have the capability without being root, and root in a container may lack it. */
static bool may_read_any_process(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[CAP_TO_INDEX(CAP_SYS_PTRACE)].effective & CAP_TO_MASK(CAP_SYS_PTRACE));
}

struct host *host_open(struct collector *collector, const struct host_choice *choice)
{
	if (!refusal_check_host())
		return NULL;

	DIR *proc = opendir("/proc");

	if (!proc) {
		diag_error("cannot list the processes: %s", strerror(errno));
		return NULL;
	}

	struct host *host = g_new(struct host, 1);

	*host = (struct host){
		.sink = { .reading = assign_role, .ended = forget, .close = host_close },
		.collector = collector,
		.choice = choice,
		.proc = proc,
		.passed = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.judged = g_hash_table_new_full(NULL, NULL, NULL, judged_free),
		.room = (sysconf(_SC_OPEN_MAX) - SPARE_DESCRIPTORS) / PROCESS_DESCRIPTORS,
		.health.privileged = may_read_any_process(),
	};
	collector_add_sink(collector, &host->sink);
	collector_set_scan(collector, scan, host);
	return host;
}

const struct host_health *host_health(const struct host *host)
{
	return &host->health;
}

const char *host_limitation(const struct host *host)
{
	if (host->health.unwatched)
		return "some processes could not be opened; is the limit on descriptors too low?";
	if (!host->health.privileged)
		return "without root (CAP_SYS_PTRACE), other users' processes show RSS alone";
	return NULL;
}

void host_inspect(struct host *host, pid_t pid)
{
	host->inspected = pid;
}
