/* track: a balance through time or iterations, in bounded memory. For one thread. */
#ifndef ACCOUNTD_GATE_TRACK_H
#define ACCOUNTD_GATE_TRACK_H

#include <glib.h>
#include <stdint.h>

struct track_point {
	double time_s;
	int64_t iteration; /* how many had ended */
	int64_t balance_bytes;
	int64_t suppressed_bytes;
};

/* A zeroed one is empty. When it is full, each pair of points gives way to the lower. */
struct track {
	struct track_point *points;
	size_t count;
	size_t capacity;
	unsigned halvings;
	uint64_t added;
};

void track_add(struct track *track, struct track_point point);
void track_clear(struct track *track);

#endif
