/* heap: what one allocator's own structures say, read from outside. A plain value. */
#ifndef ACCOUNTD_HEAP_H
#define ACCOUNTD_HEAP_H

#include "model/figure.h"

struct heap {
	double time_s;
	double took_s; /* the collector's processor time for this reading */
	char name[16]; /* of a backend; one that cannot be walked has no figure */
	char path[256];
	figure allocator_bytes; /* rounded sizes, thread caches included; never the balance */
	figure error_bytes;	/* what could not be told in use or free */
	char reason[200];	/* why the figure is absent or torn */
};

#endif
