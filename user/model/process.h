/*
 * process: all that is known of one pid and start time, describing its latest image.
 *
 * Sources write it, analysis adds to it and outputs read it, all on the loop's thread. Every
 * string in it has been through text_clean().
 */
#ifndef ACCOUNTD_PROCESS_H
#define ACCOUNTD_PROCESS_H

#include <glib.h>
#include <sys/types.h>

#include "model/allocator.h"
#include "model/audit.h"
#include "model/charge.h"
#include "model/contents.h"
#include "model/descriptors.h"
#include "model/estimate.h"
#include "model/finding.h"
#include "model/heap.h"
#include "model/ledger_history.h"
#include "model/plan.h"
#include "model/reading.h"
#include "model/series.h"
#include "model/sites.h"
#include "model/verdict.h"

enum process_role {
	ROLE_NAMED,	 /* by --pid */
	ROLE_LAUNCHED,	 /* CMD itself */
	ROLE_DESCENDANT, /* of CMD */
	ROLE_CHOSEN,	 /* on the host, by --match or --cgroup */
	ROLE_OPENED,	 /* on the host, and open in top: examined, but not probed */
	ROLE_HOST,	 /* any other on the host: only /proc and its segment are read */
	ROLE_MEMBER,	 /* of a tree or a cgroup that the user named: examined, but not probed */
};

enum process_state {
	PROCESS_RUNNING,
	PROCESS_EXITED, /* end_code is its status */
	PROCESS_KILLED, /* end_code is the signal */
	PROCESS_GONE,	/* it ended, and the kernel did not say how */
	PROCESS_LEFT,	/* it still ran when the collector stopped */
};

struct pool {
	char name[64];
	figure reserved_bytes;
	figure peak_bytes;
	figure limit_bytes;
	int64_t underflows; /* shrinks below zero */
	int64_t overruns;   /* grows past the limit */
	bool external;	    /* from --pool */
	/* If a command's figure lags: its time, and the shim's own count of the balance then. */
	bool lags;
	double time_s;
	int64_t balance_bytes;
};

/* One allocator's share of the balance. */
struct share {
	char name[32];
	figure balance_bytes;
};

struct mark {
	double time_s;
	int64_t iteration; /* from 1; one is skipped where marks came faster than they were read */
	figure balance_bytes;
	bool external; /* from `accountd mark` or a round of load, which count separately */
	char label[64];
};

enum warning_effect {
	WARNING_NOTE,		 /* worth knowing */
	WARNING_SITES_PARTIAL,	 /* the call sites lack something */
	WARNING_BALANCE_PARTIAL, /* the balance lacks something: a gate cannot pass */
};

struct warning {
	char *key;
	char *text;
	enum warning_effect effect;
	double time_s; /* when it was first given */
};

struct process {
	uint64_t id; /* from 1, in order of discovery; never reused */
	pid_t pid;
	pid_t ppid;	/* 0 if not known */
	unsigned image; /* from 1; rises at each exec */
	char comm[64];
	char *cmdline; /* its title, or NULL */
	char *cgroup;  /* or NULL */
	enum process_role role;
	enum process_state state;
	int end_code;
	enum oom_answer oom_killed;
	struct oom_kill *oom_kill; /* with OOM_KILLED; NULL in a recording, which has the finding */
	double first_seen_s;
	figure lost_readings; /* that were due while the collector was stopped or held up */

	struct target *target;	 /* never NULL */
	struct segment *segment; /* the shim's, or NULL */
	bool searching;		 /* the first search for this image's segment is not over */
	struct coverage
		*coverage; /* what is known of its allocators, or NULL; source_discovery owns it */
	struct site_log *site_log; /* what probes have seen, or NULL; source_probes owns it */

	struct plan plan;
	enum source_kind source; /* the best one that has a figure of the heap now */
	struct reading now;	 /* each figure stays until its source replaces it */
	struct sharing sharing;	 /* valid while now.pss_bytes is known */
	figure locked_bytes;	 /* of addresses, which need not be resident */
	figure inherited_bytes;	 /* the balance at the fork that made this image, else 0 */
	bool has_second_libc;	 /* as dlmopen() loads one */
	GArray *pools;		 /* struct pool */
	GArray *shares;		 /* struct share */
	GArray *new_marks;	 /* struct mark: those since the reading before */
	uint64_t marks_seen;	 /* of the segment's; kept while the sources are opened again */
	int64_t lost_marks;	 /* of those, how many were overwritten before they were read */
	GArray *allocators;	 /* struct allocator */
	GArray *heaps;		 /* struct heap */
	GArray *descriptors;	 /* struct descriptor_group, largest first */
	GArray *contents;	 /* struct content, largest first */
	GArray *warnings;	 /* struct warning */
	struct audit audit;
	struct runtime runtime; /* as of the latest ledger */
	struct room room;
	struct ledger *ledger;	  /* or NULL; a new one has a later time_s */
	struct sites *sites;	  /* likewise */
	struct sites *peak_sites; /* or NULL; the same as sites while those are of the peak */
	GArray *findings;	  /* struct finding */
	struct verdict verdict;	  /* of the first finding, if there is one */

	const char *mode; /* static: the shim's "exact" or "light"; else NULL */
	struct estimate estimate;
	figure peak_balance_error_bytes; /* absent unless the balance is an estimate */
	figure peak_lag_bytes;		 /* of all the threads that the shim has counted at once */

	/* The last hour of this image. */
	struct series balance_history; /* the shim's balance, else allocator_bytes; never a net
					  since attach */
	struct series rss_history;
	struct series unreserved_history;
	struct series swap_history, page_table_history;
	struct series open_file_history, socket_history; /* a point for each survey */
	struct side_effects side_effects;
	struct ledger_history ledger_history;
	figure unreserved_growth_bytes_per_s;
	figure peak_unreserved_bytes;
	double peak_unreserved_time_s;
};

struct process *process_new(pid_t pid, enum process_role role);

/* A reference keeps the figures. The target and the segment are NULL once the sinks saw the end. */
struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/*
 * The first forgets what the sources said, the second also the histories, and the third, for an
 * exec, also counts the image.
 */
void process_forget_findings(struct process *process);
void process_forget(struct process *process);
void process_begin_image(struct process *process);

/* Takes over a ledger that has just been made, and gives it its figures of growth. */
void process_set_ledger(struct process *process, struct ledger *ledger);

/* Gives the warning with this key, a whole sentence, or replaces its text. */
__attribute__((format(printf, 4, 5))) void process_warn(struct process *process, const char *key,
							enum warning_effect effect,
							const char *format, ...);
void process_unwarn(struct process *process, const char *key);

/* Whether any warning is WARNING_BALANCE_PARTIAL. */
bool process_balance_is_partial(const struct process *process);

/* The allocator that a heap belongs to, a covered one if there are several; or NULL. */
const struct allocator *process_allocator_of(const struct process *process,
					     const struct heap *heap);

/* Whether a --pool command gives any of its pools. */
bool process_has_external_pool(const struct process *process);

/* For g_ptr_array_sort(): the order of discovery. */
int process_compare_ids(const void *a, const void *b);

/* As JSON and recordings spell them; each list ends with NULL. */
extern const char *const source_names[], *const state_names[];

/* Whether the balance is an estimate, and so balance_error_bytes its 95% bound. */
static inline bool process_is_estimated(const struct process *process)
{
	return figure_known(process->peak_balance_error_bytes);
}

/* How far each thread may take the balance before the shim's peak learns of it. */
enum { PEAK_LAG_BYTES = 64 * 1024 };

/* The error to print beside the peak balance; 0 if it is exact to within a twentieth. */
int64_t process_peak_error_bytes(const struct process *process);

/* A change in the balance that is smaller than this may be only the luck of the samples. */
static inline int64_t process_balance_noise_bytes(const struct process *process)
{
	return process->estimate.sampling_error_bytes;
}

/* The same for balance_history. */
static inline int64_t process_heap_noise_bytes(const struct process *process)
{
	return plan_judges_balance(&process->plan) ? process_balance_noise_bytes(process) : 0;
}

/* Whether it keeps all its memory resident, as after mlockall(). */
static inline bool process_is_locked(const struct process *process)
{
	return process->locked_bytes > MAX(0, process->now.rss_anon_bytes / 10 * 9);
}

/* Whether it has ended, as opposed to running still or being left to run. */
static inline bool process_is_dead(const struct process *process)
{
	return process->state != PROCESS_RUNNING && process->state != PROCESS_LEFT;
}

/* Whether discovery has found its allocators, and the balance covers each that may be in use. */
bool process_is_covered(const struct process *process);

/* How long before the latest reading its ledger was taken. It must have one. */
static inline double process_ledger_age_s(const struct process *process)
{
	return MAX(process->now.time_s - process->ledger->time_s, 0);
}

/*
 * How fast its memory grows: the rate of its fastest finding, or else the slope of its heap. It is
 * 0 if it was judged and nothing grows, and absent until then.
 */
figure process_growth_bytes_per_s(const struct process *process);

/* Whether the user asked for this very process. */
static inline bool process_is_principal(const struct process *process)
{
	return process->role == ROLE_NAMED || process->role == ROLE_LAUNCHED;
}

/* Whether `top` or `serve` watches it. */
static inline bool process_is_on_host(const struct process *process)
{
	return process->role == ROLE_CHOSEN || process->role == ROLE_OPENED ||
	       process->role == ROLE_HOST;
}

/* An entry of --summary. Without detail, it leaves out the sites. */
json_t *process_to_json(const struct process *process, bool detail);

#endif
