/* html: recordings as one HTML report that needs no other file and no network. */
#ifndef ACCOUNTD_HTML_H
#define ACCOUNTD_HTML_H

#include <stdio.h>

#include "recording/recording.h"

struct html_run {
	struct recording *recording;
	GPtrArray *ranked; /* its processes, from overview_rank() */
	char *label;	   /* what tells it from the other runs, or NULL */
};

/*
 * The last run leads. `gate` is the gate's result as types.d.ts describes it, or NULL. Reports a
 * failure to read; the caller checks the stream for errors.
 */
int html_write(FILE *out, const struct html_run *runs, guint count, json_t *gate);

#endif
