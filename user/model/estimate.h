/*
 * estimate: what a balance in light mode is made from. Plain values. analysis/estimator.h turns
 * them into a figure and its bound.
 */
#ifndef ACCOUNTD_MODEL_ESTIMATE_H
#define ACCOUNTD_MODEL_ESTIMATE_H

#include "model/figure.h"

/* Weighted sums over the shim's live samples, in bytes and in bytes squared. */
struct sample_sums {
	double requested, rounded;
	double requested_variance, covariance, rounded_variance;
};

/* What the segment holds at one moment. */
struct estimate_samples {
	int64_t mean_bytes;	   /* between two samples; 0 if the balance is not an estimate */
	int64_t exact_bytes;	   /* the part of the balance that is counted, not sampled */
	int64_t exact_error_bytes; /* as threads moved that part during the reading */
	int64_t peak_bytes;	   /* the highest that the samples' own total has been */
	int64_t allocs;		   /* rough, so it is never shown */
	double retired_variance;   /* the requested_variance of the samples that are gone; it only
				      rises */

	struct sample_sums measured;   /* of the allocators whose rounded sizes the shim knows */
	struct sample_sums unmeasured; /* of the others, if has_unmeasured */
	bool has_unmeasured;
	bool measures_malloc;
	bool measures_prefixed; /* an allocator whose entry points have a prefix */
	int largest_share; /* the index in process->shares of the largest measured one, or -1 */
};

/* What surrounded the walk that gave the process's heaps. */
struct estimate_walk {
	struct estimate_samples before, after;
	int64_t threads;
};

/* The last walk that measured the sampled heaps, and the samples as they were during it. */
struct estimate_anchor {
	bool valid;
	double heap_bytes;  /* in use by the allocators of samples.measured */
	double doubt_bytes; /* how far that may be off, either way */
	double cache_bytes; /* how much of it may be free blocks in thread caches */
	struct estimate_samples samples;
};

struct estimate {
	struct estimate_samples samples; /* source_shim writes it */
	struct estimate_walk walk;	 /* source_heap writes it */

	/* The estimator writes the rest. */
	struct estimate_anchor anchor;
	int64_t sampling_error_bytes; /* the bound of the samples alone, and so of a program's marks
				       */
	double allocs_per_s;	      /* rough */
	double allocs_time_s;
	int64_t allocs;
	double top_bytes; /* the reading that proved the most, and its bound */
	double top_error_bytes;
	double top_sampled_bytes; /* the highest total of the samples at any reading */
};

#endif
