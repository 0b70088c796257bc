/*
 * plan: who supplies what for one process. collector/planner.h decides it and is its only writer.
 * Sources obey it, and analysis and outputs label from it, so none of them tests the role or the
 * segment to learn where a figure comes from.
 */
#ifndef ACCOUNTD_MODEL_PLAN_H
#define ACCOUNTD_MODEL_PLAN_H

#include <stdbool.h>

/* In rising order of preference. As a supplier, SOURCE_PROC means that there is none. */
enum source_kind { SOURCE_PROC, SOURCE_HEAP, SOURCE_PROBES, SOURCE_INJECTED, SOURCE_SHIM };

/* Whether this source's balance and sites have only the blocks that were allocated since attach. */
static inline bool source_is_since_attach(enum source_kind source)
{
	return source == SOURCE_PROBES || source == SOURCE_INJECTED;
}

/* How much of the collector's time a process may take, in rising order. */
enum attention {
	ATTENTION_GLANCE,     /* one of a host's many: only /proc and its segment are read */
	ATTENTION_BACKGROUND, /* its slow work waits for its turn */
	ATTENTION_CHOSEN,     /* its first figures come at once */
	ATTENTION_PRINCIPAL, /* the user asked for it: the collector also waits for its last ones */
};

struct plan {
	enum attention attention;
	bool from_birth; /* it was launched, so nothing happened before the collector looked */

	/* SOURCE_PROBES says only that they are tried. process->source says whether that worked. */
	enum source_kind balance;
	/*
	 * SOURCE_SHIM for the census, which needs the shim to cover the heap; else SOURCE_HEAP for
	 * the heap reader. It can change while the process runs, as more is learned of its
	 * allocators.
	 */
	enum source_kind ledger;
	enum source_kind sites;	   /* of the heap */
	enum source_kind mappings; /* the call sites of memory outside the allocators */
	enum source_kind audit;

	/* The shim was injected. The fields above then say SOURCE_SHIM, and process->source does
	 * not. */
	bool injected;

	/* --inject would be refused, as of that time and image, so no advice may offer it. */
	struct foresight {
		bool refuses;
		double time_s;
		unsigned image;
	} injection;

	/* The two other reasons, beside a shim, for the heap reader to give the ledger. */
	bool shim_misses_heap;
	bool light;	  /* there is no side table for a census to read */
	bool heap_unread; /* in light mode: the heap reader has no figure, so far */
};

/*
 * Whether the heap's size is the balance, and not the heap reader's figure. It comes from whoever
 * supplies the ledger, so that the two agree, unless an estimate is all that there is.
 */
static inline bool plan_judges_balance(const struct plan *plan)
{
	return plan->balance == SOURCE_SHIM && !plan->injected &&
	       (plan->ledger != SOURCE_HEAP || plan->heap_unread);
}

#endif
