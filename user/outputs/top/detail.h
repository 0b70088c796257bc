/* detail: all that top shows of one process, as text. A pure function. */
#ifndef ACCOUNTD_TOP_DETAIL_H
#define ACCOUNTD_TOP_DETAIL_H

#include "model/process.h"
#include "outputs/sites/table.h"

struct top_detail {
	enum sites_order sites_order;
	int64_t whole_stacks; /* how many show all their frames, whatever `stacks` says */
	bool stacks;	      /* the call sites show their frames */
};

/* Appends whole lines, fitted to a screen of this size. A blank one comes before each section. */
void top_detail_append(GString *out, const struct process *process, const struct top_detail *detail,
		       int columns, int lines);

#endif
