/* checks: what the user asked the gate to judge. Fixed before the command first runs. */
#ifndef ACCOUNTD_GATE_CHECKS_H
#define ACCOUNTD_GATE_CHECKS_H

#include <glib.h>

#include "gate/fail_on.h"
#include "model/figure.h"

enum axis { AXIS_NONE, AXIS_TIME, AXIS_ITERATIONS };

struct growth_limit {
	enum axis axis;
	int64_t bytes;
	double per;	  /* seconds or iterations */
	const char *unit; /* "s", "min", "h" or "iter" */
};

struct warmup {
	enum axis axis; /* AXIS_NONE: the first quarter */
	double length;
};

struct tolerance {
	bool given;
	int64_t bytes;
	double fraction;
};

/* An absent limit is not checked. */
struct checks {
	figure max_live_bytes;
	figure max_peak_bytes;
	figure max_rss_bytes;
	figure max_unreserved_bytes;
	GArray *pool_covers; /* struct suppression, for the stacks that pools account for; or NULL
			      */
	struct growth_limit growth;
	struct warmup warmup;
	struct fail_on fail_on;
	GArray *sizes; /* int64_t, rising: --scale; or NULL */
	bool no_confirm;
	const char *baseline_path;
	const char *name; /* of the command, in a baseline that several share; or NULL */
	bool update_baseline;
	struct tolerance tolerance;
	GPtrArray *ignored; /* names of programs, or NULL */
	bool allow_uncovered;
	const char *suppressions_path;
	GArray *suppressions; /* struct suppression, or NULL */
	bool judges_balance;  /* and not only RSS or the verdict */
	bool needs_audit;     /* --audit always */
	bool has_rounds;      /* the iterations are rounds of --load */
};

#endif
