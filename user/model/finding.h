/* finding: one thing in a process or a group that is large or growing. A plain value. */
#ifndef ACCOUNTD_MODEL_FINDING_H
#define ACCOUNTD_MODEL_FINDING_H

#include "model/figure.h"
#include "model/verdict.h"

enum finding_cause {
	FINDING_UNEXPLAINED,
	FINDING_HEAP_GROWTH,
	FINDING_RETENTION,
	FINDING_THREAD_CACHES,
	FINDING_FRAGMENTATION,
	FINDING_RUNTIME_HEAP,
	FINDING_MMAP_GROWTH,
	FINDING_THREAD_STACKS,
	FINDING_MAPPED_FILES,
	FINDING_SHARED_MEMORY,
	FINDING_OPEN_FILES,
	FINDING_SOCKET_BUFFERS,
	FINDING_PAGE_TABLES,
	FINDING_SWAP,
	FINDING_COPY_ON_WRITE,
	FINDING_KERNEL_MEMORY,
	FINDING_PAGE_CACHE,
	FINDING_HUGE_PAGES,
	FINDING_LAZY_FREE,
	FINDING_SPIKE,
	FINDING_OOM_KILL,
	FINDING_CAUSES,
};

/* Whether the memory has a ceiling that it will stop at by itself. */
enum finding_bound { BOUND_UNKNOWN, BOUND_NONE, BOUND_EXISTS };

struct finding {
	enum finding_cause cause;
	enum verdict_kind verdict; /* that it gives when it comes first */
	figure bytes;
	figure growth_bytes_per_s;     /* 0 if it does not grow, and absent if that is not known */
	int64_t untouched_bytes_per_s; /* the part that adds nothing to RSS; not recorded */
	enum finding_bound bound;
	char message[FINDING_TEXT_BYTES]; /* whole sentences, with the evidence */
	char remedy[FINDING_TEXT_BYTES];  /* empty when there is nothing to do */
};

/* For a process and for a group alike. */
#define REMEDY_FOR_COPIES                                                                          \
	"Write less to what was allocated before the fork; reference counts and garbage "          \
	"collectors write too. Or have the forked child end sooner, or leave room for a whole "    \
	"copy in each process."

/* The public names of the causes, ending with NULL. */
extern const char *const finding_cause_names[];

/* An empty array of struct finding. A list of them has the most important first. */
GArray *findings_new(void);

/* Sets the message and the remedy, and appends the finding. */
G_GNUC_PRINTF(4, 5)
void findings_add(GArray *findings, struct finding finding, const char *remedy, const char *format,
		  ...);

/*
 * Puts the most important first: a kill; what grows with no known bound, fastest first; what grows
 * towards a bound; then what is only large, problems before the rest. A kill and a spike are
 * events, and take their verdict from the first finding that is not one.
 */
void findings_sort(GArray *findings);

static inline bool finding_is_event(const struct finding *finding)
{
	return finding->cause == FINDING_OOM_KILL || finding->cause == FINDING_SPIKE;
}

/* For a process that has ended: a remedy that says to watch it then speaks of its successor. */
void findings_retire_pid(GArray *findings, int pid);

/* The first finding with this cause, or NULL. */
const struct finding *findings_find(const GArray *findings, enum finding_cause cause);

/* The verdict that a finding gives when it comes first. */
struct verdict finding_to_verdict(const struct finding *finding);

json_t *finding_to_json(const void *element); /* a struct finding */
json_t *findings_to_json(GArray *findings);

#endif
