/*
 * forecast: when a cgroup's memory that cannot be reclaimed will reach its limit. One thread uses a
 * forecast at a time.
 */
#ifndef ACCOUNTD_MODEL_FORECAST_H
#define ACCOUNTD_MODEL_FORECAST_H

#include "model/charge.h"
#include "model/growth.h"

/* What counts as growth in a cgroup. */
extern const struct growth_query CHARGE_GROWTH;

struct forecast {
	struct series held; /* unreclaimable, or in swap */

	/* Only under v1, which does not say how much of the kernel's memory is cache. */
	struct series kernel, held_with_kernel;
	struct series host_caches; /* the reclaimable slab of the whole host */
	bool kernel_grows_as_cache;
};

void forecast_init(struct forecast *forecast);
void forecast_clear(struct forecast *forecast); /* it can be used again */

/*
 * Adds a reading, and sets its growth and its time to the limit. The capacity is the limit, with
 * all the swap that the cgroup has or may get; absent if there is no limit.
 */
void forecast_update(struct forecast *forecast, double time_s, struct charge *charge,
		     figure capacity_bytes, figure host_cache_bytes);

#endif
