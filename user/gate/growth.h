/* growth: --max-growth, for one process and then for the tree. For the loop's thread. */
#ifndef ACCOUNTD_GATE_GROWTH_H
#define ACCOUNTD_GATE_GROWTH_H

#include "base/units.h"
#include "gate/result.h"
#include "gate/statistics.h"

/* In rising order of weight. */
enum growth_outcome { GROWTH_TOO_SHORT, GROWTH_WITHIN, GROWTH_UNCLEAR, GROWTH_OVER };

struct growth_check {
	enum growth_outcome outcome;
	const struct growth_limit *limit;
	double rate; /* bytes a second, or an iteration */
	double span; /* likewise, after the warm-up */
	double from_s, to_s;
	int64_t stepped_bytes; /* the floor's whole rise, if a trend of that size would fail */
	double hidden_rate;    /* of stacks that free nothing, if taller teeth hide it */
	bool is_hidden;	       /* and that is too much to pass */
	bool is_kept;	       /* the rate is that of the stacks that free nothing */
	bool borrowed;	       /* the iterations are another process's */
	double error; /* of the rate, where the balance is an estimate and that left it unclear */
	bool too_recent; /* it began to grow too near the end to be measured */
	bool gapped;	 /* many marks were overwritten before they were read */
};

struct growth_check growth_check(const struct statistics *stats);

struct units_text growth_rate_text(const struct growth_check *growth);

/* The process is the one that fared worst; NULL if there was none. */
void growth_rule(struct gate_result *result, const struct checks *checks,
		 const struct statistics *stats, const struct growth_check *growth);

#endif
