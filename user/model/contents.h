/* contents: what the heaps hold, as an array of struct content, largest first. Plain values. */
#ifndef ACCOUNTD_MODEL_CONTENTS_H
#define ACCOUNTD_MODEL_CONTENTS_H

#include "model/figure.h"

#define CONTENT_MALLOC "malloc"

/* The live blocks of one type, or those of about one size that do not tell their type. */
struct content {
	char type[128];	     /* empty if the blocks do not tell it */
	char heap[16];	     /* CONTENT_MALLOC, or the name of a runtime's region */
	int64_t block_bytes; /* their mean size, as the allocator rounds it */
	int64_t blocks;
	int64_t bytes;
	int64_t error_bytes;	   /* a 95% bound on the luck of the samples; 0 if all were read */
	figure growth_bytes;	   /* since the first look; absent at that look */
	figure growth_bytes_per_s; /* as in struct ledger_region */
	double time_s;
	double growth_span_s; /* since the first look */
};

#endif
