/* table: call sites as plain text for a terminal. Pure functions. */
#ifndef ACCOUNTD_SITES_TABLE_H
#define ACCOUNTD_SITES_TABLE_H

#include "model/sites.h"

enum sites_order {
	SITES_BY_LIVE,
	SITES_BY_GROWTH,
	SITES_BY_ALLOCATED,
	SITES_BY_AGE,
	SITES_ORDER_COUNT,
};

/* "live bytes", "growth", "total allocated" or "age". */
const char *sites_order_name(enum sites_order order);

/* The figure of a site that this order goes by. */
double site_figure(const struct site *site, enum sites_order order);

/*
 * Appends a heading line and the first rows in that order, `columns` wide as in text.h.
 * Appends nothing, and returns 0, if no site ranks in that order; else the number of rows.
 */
unsigned sites_write_table(GString *out, const struct sites *sites, enum sites_order order,
			   unsigned rows, unsigned columns);

struct sites_style {
	int64_t whole_stacks; /* of how many sites every frame is printed */
	bool chosen_moment;   /* the user asked for the sites of one moment, so the peak's are left
				 out */
};

/*
 * Appends the call-site part of a closing summary: the table by live bytes, the leaders of the
 * other orders that it left out, and every giant or failed allocation. If the peak, which may be
 * NULL, held far more, its sites come first.
 */
void sites_write_overview(GString *out, const struct sites *sites, const struct sites *peak,
			  struct sites_style style, unsigned columns);

/* Appends the whole stacks of the first sites that hold anything. */
void sites_write_stacks(GString *out, const struct sites *sites, int64_t count);

enum { SITE_WHOLE_STACK = 0 };

/*
 * Appends up to max_frames of a stack, from its caller out to main, one a line after the indent.
 * SITE_WHOLE_STACK gives every frame, wrappers too.
 */
void site_write_stack(GString *out, const struct site *site, const char *indent,
		      unsigned max_frames);

#endif
