#include "gate/trend.h"

#include <glib.h>
#include <math.h>

enum { WINDOWS = 16 };

static struct trend_point lowest(const struct trend_point *points, size_t from, size_t to)
{
	struct trend_point low = points[from];

	for (size_t i = from + 1; i < to; i++) {
		if (points[i].bytes < low.bytes)
			low = points[i];
	}
	return low;
}

static void find_floors(const struct trend_point *points, size_t count, struct trend_point *floors,
			size_t windows)
{
	for (size_t i = 0; i < windows; i++)
		floors[i] = lowest(points, count * i / windows, count * (i + 1) / windows);
}

/* Leaves out a closing fall, and what stays low after it: cleaning up at exit hides nothing. */
static size_t before_shutdown(const struct trend_point *points, size_t count)
{
	size_t least = count - count / 3;
	double middle_floor = lowest(points, count / 3, least).bytes;

	while (count > least && points[count - 1].bytes < middle_floor)
		count--;
	for (size_t i = count - 1; i >= least && points[i].bytes <= points[i - 1].bytes; i--) {
		if (points[i].bytes < points[i - 1].bytes)
			count = i;
	}
	return count;
}

struct teeth {
	size_t count;	    /* of falls at least half as deep as the deepest */
	size_t last_trough; /* an index */
	size_t longest;	    /* in points, from one such fall to the next */
};

static struct teeth find_teeth(const struct trend_point *points, size_t count)
{
	struct teeth teeth = { 0 };
	double deepest = 0;

	for (size_t i = 1; i < count; i++)
		deepest = fmax(deepest, points[i - 1].bytes - points[i].bytes);
	for (size_t i = 1; deepest > 0 && i < count; i++) {
		if (points[i - 1].bytes - points[i].bytes < deepest / 2)
			continue;
		if (teeth.count++)
			teeth.longest = MAX(teeth.longest, i - teeth.last_trough);
		teeth.last_trough = i;
	}
	return teeth;
}

static int by_value(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* The median rise from one point to the next: by about this much, a reading can miss a trough. */
static double usual_rise(const struct trend_point *points, size_t count)
{
	g_autoptr(GArray) rises = g_array_new(FALSE, FALSE, sizeof(double));

	for (size_t i = 1; i < count; i++) {
		double rise = points[i].bytes - points[i - 1].bytes;

		if (rise > 0)
			g_array_append_val(rises, rise);
	}
	g_array_sort(rises, by_value);
	return rises->len ? g_array_index(rises, double, rises->len / 2) : 0;
}

/* A tooth gives back what it gained. One fall that is far larger is a step, and is taken out. */
static void level_step_down(struct trend_point *floors, size_t windows)
{
	double gains = 0, fall = 0;
	size_t at = 0;

	for (size_t i = 1; i < windows; i++) {
		double change = floors[i].bytes - floors[i - 1].bytes;

		gains += fmax(change, 0);
		if (-change > fall) {
			fall = -change;
			at = i;
		}
	}
	for (size_t i = at; fall > 2 * gains && i < windows; i++)
		floors[i].bytes += fall;
}

/*
 * What the floor gained for good, less its steepest quarter, which may be one step, and less the
 * most that it ever gave back, which is the size of its teeth or its noise.
 */
static double lasting_rate(const struct trend_point *points, size_t count)
{
	struct trend_point floors[WINDOWS] = { 0 };
	size_t windows = MIN(count, WINDOWS), last = windows - 1, quarter = windows / 4;
	double given_back = 0, step = -1, step_span = 0;

	find_floors(points, count, floors, windows);
	level_step_down(floors, windows);
	for (size_t i = last; i-- > 0;) {
		given_back = fmax(given_back, floors[i].bytes - floors[i + 1].bytes);
		floors[i].bytes = fmin(floors[i].bytes, floors[i + 1].bytes);
	}
	for (size_t i = quarter; i < windows; i++) {
		if (floors[i].bytes - floors[i - quarter].bytes > step) {
			step = floors[i].bytes - floors[i - quarter].bytes;
			step_span = floors[i].x - floors[i - quarter].x;
		}
	}
	return (floors[last].bytes - floors[0].bytes - step - given_back) /
	       (floors[last].x - floors[0].x - step_span);
}

/*
 * The least slope between the floors of a few long windows, which sees a leak under teeth far
 * taller than it. Zero if the steepest slope is more than unevenness times that.
 */
static double trough_rate(const struct trend_point *points, size_t count, size_t windows,
			  double unevenness)
{
	struct trend_point floors[WINDOWS];
	double least = INFINITY, most = 0;

	find_floors(points, count, floors, windows);
	for (size_t i = 1; i < windows; i++) {
		double slope =
			(floors[i].bytes - floors[i - 1].bytes) / (floors[i].x - floors[i - 1].x);

		least = fmin(least, slope);
		most = fmax(most, slope);
	}
	return least > 0 && most / least <= unevenness ? least : 0;
}

static double long_run_rate(const struct trend_point *points, size_t count, struct teeth teeth)
{
	size_t tail = count - teeth.last_trough;

	/* An unfinished tooth has yet to show its floor. */
	if (teeth.count > 1 && tail <= MIN(2 * teeth.longest, count / 3))
		count = teeth.last_trough + 1;

	/* Noise makes four floors rise one time in 24, but hardly ever along a line. */
	double troughs =
		fmax(trough_rate(points, count, 7, INFINITY), trough_rate(points, count, 4, 1.1));

	return fmax(lasting_rate(points, count), troughs);
}

double trend_rate(const struct trend_point *points, size_t count, bool timed)
{
	bool is_long = count >= WINDOWS;

	if (is_long)
		count = before_shutdown(points, count);

	struct teeth teeth = find_teeth(points, count);
	double rate = is_long ? long_run_rate(points, count, teeth) : lasting_rate(points, count);
	double gained = rate * (points[count - 1].x - points[0].x);

	/* Readings in step with the teeth drift slowly along them, which looks like growth. */
	if (timed && teeth.count > 1 && gained <= 2 * usual_rise(points, count))
		return 0;
	return fmax(rate, 0);
}
