/*
 * interpreters: Ruby, PHP, Perl and Lua. Neither their heaps nor their frames are read, so a call
 * site in one says only that the script is the cause, and the remedy is that language's own tool.
 */
#ifndef ACCOUNTD_ANALYSIS_INTERPRETERS_H
#define ACCOUNTD_ANALYSIS_INTERPRETERS_H

#include "model/process.h"

struct interpreter_traits {
	const char *file; /* its executable or library, less "lib" and any version */
	const char *remedy;
	const char *own_heap;  /* a sentence, after a space, if it maps one itself; else NULL */
	const char *keeps;     /* likewise, if what it has freed looks in use */
	int64_t garbage_bytes; /* what it may take from malloc before it collects anything */
	double garbage_share;  /* or so much of its memory */
	bool is_guest;	       /* its library is usually a small part of another program */
};

/* The one whose code is the site's caller. With no site, the one that the process is. Or NULL. */
const struct interpreter_traits *interpreter_of(const struct process *process,
						const struct site *site);

#endif
