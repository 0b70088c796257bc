#include "gate/track.h"

enum { MAX_POINTS = 16384 };

static struct track_point lower(struct track_point a, struct track_point b)
{
	return b.balance_bytes < a.balance_bytes ? b : a;
}

void track_add(struct track *track, struct track_point point)
{
	/* A point stands for 2^halvings readings. */
	if (track->added++ % (UINT64_C(1) << track->halvings)) {
		track->points[track->count - 1] = lower(track->points[track->count - 1], point);
		return;
	}
	if (track->count == MAX_POINTS) {
		track->count /= 2;
		track->halvings++;
		for (size_t i = 0; i < track->count; i++)
			track->points[i] = lower(track->points[2 * i], track->points[2 * i + 1]);
	}
	if (track->count == track->capacity) {
		track->capacity = MAX(2 * track->capacity, 16);
		track->points = g_renew(struct track_point, track->points, track->capacity);
	}
	track->points[track->count++] = point;
}

void track_clear(struct track *track)
{
	g_free(track->points);
	*track = (struct track){ 0 };
}
