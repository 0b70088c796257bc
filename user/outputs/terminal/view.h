/* view: what `run` and `--pid` show people: each interval's figures, and the closing summary. */
#ifndef ACCOUNTD_VIEW_H
#define ACCOUNTD_VIEW_H

#include <stdio.h>

#include "model/sink.h"

struct view_options {
	FILE *out;
	bool shared;	      /* with a launched program */
	bool plain;	      /* lines even on a terminal */
	double line_period_s; /* the least time between plain lines */
	int64_t whole_stacks;
};

struct sink *view_sink_open(struct view_options options);

#endif
