/*
 * A stretch of history is cut into equal windows, and the lowest point of each is its floor. The
 * stretch grows if every floor stands above the one before. The rate is the median of the slopes
 * between floors, so a step, which changes only one slope, does not change the rate.
 *
 *         /|   /|   /|   /|      Teeth of 60 MiB every 3 s, over a leak. Four windows of 3 s have
 *        / |  / |  / |  / |      floors of 0, 1.5, 3 and 4.5 MiB: growth of 0.5 MiB/s. The last
 *       /  | /  | /  | /  |      tooth alone also has four rising floors, but it is rejected: the
 *      /   |/   |/   |/          figure has given back as much before, in a cycle longer than
 *     [  1 ][ 2 ][ 3 ][ 4 ]      those windows.
 *
 * Ever shorter stretches that end now are tried, which finds a leak that began late.
 */
#include "model/growth.h"

#include <glib.h>
#include <math.h>

enum { FEW_WINDOWS = GROWTH_MIN_POINTS, MANY_WINDOWS = 7, PAST_WINDOWS = 16 };

/* A gain must be so many times what a reading can miss a trough by. */
static const double MISSES_UNDER_TEETH = 2.5;

/* Slopes agree if none is more than so many times another. */
static const double AGREEING_RATIO = 3;

/* In doubles, because a forged segment can hold figures whose differences overflow. */
struct window_range {
	double time_s, low, high;
};

struct history {
	struct window_range *points;
	size_t count;
	struct growth_query query;
};

/*
 * A window has the time of its lowest point. A figure that is measured only now and then is
 * repeated in between, so that is the time at which it took this value, up to a window earlier.
 */
static void cut(const struct history *history, size_t first, struct window_range *windows,
		size_t count)
{
	const struct window_range *points = history->points + first;
	size_t length = history->count - first;

	for (size_t w = 0, i = 0; w < count; w++) {
		size_t since = first + i;

		while (since && first + i - since < length / count &&
		       history->points[since - 1].low == points[i].low)
			since--;
		windows[w] = points[i];
		windows[w].time_s = history->points[since].time_s;
		for (i++; i < length * (w + 1) / count; i++) {
			double high = MAX(windows[w].high, points[i].high);

			if (points[i].low < windows[w].low)
				windows[w] = points[i];
			windows[w].high = high;
		}
	}
}

static int by_value(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

/* A reading can miss a trough by the usual rise from one reading to the next. */
static double trough_error(const struct history *history)
{
	g_autofree double *rises = g_new0(double, history->count);
	size_t count = 0;

	for (size_t i = 1; !history->query.marked && i < history->count; i++) {
		rises[count] = history->points[i].low - history->points[i - 1].high;
		count += rises[count] > 0;
	}
	qsort(rises, count, sizeof(*rises), by_value);
	return count ? rises[count / 2] : 0;
}

/* How long the two longest cycles took. Each is 0 if there is no such cycle. */
struct cycles {
	double longest_s, second_s;
};

/*
 * In a cycle the figure rises and then falls by this height. It began when the figure was last as
 * low as it has fallen, so a spike on top of a leak is a short cycle. A fall many times larger than
 * the rise before it is a step down instead.
 */
static struct cycles find_cycles(const struct history *history, double height)
{
	const struct window_range *trough = history->points, *peak = trough,
				  *end = trough + history->count;
	struct cycles cycles = { 0 };

	for (const struct window_range *point = trough + 1; point < end; point++) {
		double fall = peak->high - point->low;

		if (fall >= height && 8 * (peak->high - trough->low) >= fall) {
			const struct window_range *start = peak;

			while (start > trough && start->low > point->low + height / 4)
				start--;
			cycles.second_s = CLAMP(point->time_s - start->time_s, cycles.second_s,
						cycles.longest_s);
			cycles.longest_s = MAX(cycles.longest_s, point->time_s - start->time_s);
		}
		if (fall >= height || point->low < trough->low)
			trough = point;
		if (trough == point || point->high >= peak->high)
			peak = point;
	}
	return cycles;
}

/* Whether a gain is too small to count, or may be only part of a cycle that windows cannot hold. */
static bool is_negligible(const struct history *history, double gain, double level, double window_s)
{
	const struct growth_query *query = &history->query;

	return gain <= 0 || gain < (double)query->min_bytes ||
	       gain < query->min_share * fabs(level) ||
	       find_cycles(history, 0.75 * gain).longest_s > window_s;
}

/*
 * When the figure came near the line through a floor. Before that it rose far faster, as in a
 * start-up, and the line's rate says nothing of that time.
 */
static double time_on_line(const struct history *history, size_t first,
			   const struct window_range *floor, double rate, double window_s)
{
	const struct window_range *start = history->points + first;

	for (const struct window_range *point = start;
	     !history->query.marked && point->time_s < floor->time_s; point++) {
		if (floor->low - point->high > rate * (floor->time_s - point->time_s + window_s))
			start = point + 1;
	}
	return start->time_s;
}

/* Finds growth from the point first until now. Its state is 0 if there is none. */
static struct growth measure_stretch(const struct history *history, size_t first, size_t count)
{
	struct window_range windows[MANY_WINDOWS], *last = &windows[count - 1];
	double slopes[MANY_WINDOWS], least_rise = INFINITY, least_top_rise = INFINITY,
				     end_s = history->points[history->count - 1].time_s;
	double span_s = end_s - history->points[first].time_s, window_s = span_s / (double)count;
	struct growth none = { 0 };

	cut(history, first, windows, count);
	for (size_t i = 1; i < count; i++) {
		slopes[i - 1] = (windows[i].low - windows[i - 1].low) /
				(windows[i].time_s - windows[i - 1].time_s);
		if (!isfinite(slopes[i - 1]) || slopes[i - 1] <= history->query.min_bytes_per_s)
			return none;
		least_rise = MIN(least_rise, windows[i].low - windows[i - 1].low);
		least_top_rise = MIN(least_top_rise, windows[i].high - windows[i - 1].high);
	}
	qsort(slopes, count - 1, sizeof(*slopes), by_value);

	double rate = (slopes[(count - 2) / 2] + slopes[(count - 1) / 2]) / 2;

	/* A few early points must not outvote a last gap that is most of the span. */
	if (end_s - history->points[history->count - 2].time_s > span_s / 2)
		rate = MIN(rate, (last->low - last[-1].low) / (last->time_s - last[-1].time_s));
	/* A step is one steep slope, so three others must agree. Marks are too few for that. */
	else if (!history->query.marked &&
		 slopes[count / 2] > AGREEING_RATIO * slopes[count / 2 - 2])
		return none;

	double from_s = time_on_line(history, first, &windows[(count - 1) / 2], rate, window_s);
	double gain = MIN(rate * (end_s - from_s), last->high - windows[0].low);
	double error = rate - slopes[0];

	if (least_rise < rate * window_s / 4 || is_negligible(history, gain, last->low, window_s))
		return none;
	/* The floors lag by one window, so the maxima decide whether growth has stopped. */
	if (last->high - MIN(last->low, last[-1].high) < rate * window_s / 4)
		return none;
	/* Beneath swings that are about as large as the gain, it takes stronger evidence. */
	struct cycles cycles = find_cycles(history, gain / 4);

	if (cycles.longest_s > 0) {
		double missed = trough_error(history), spread = slopes[count - 2] - slopes[0];
		/* Among the many short stretches that are tried, one is more likely to rise by
		 * chance. */
		bool is_short = first > history->count / 2;
		bool tops_rise = !is_short && least_top_rise > MAX(rate * window_s / 2, missed);
		/*
		 * Noise makes four floors rise one time in 24, but hardly ever along a line. With
		 * more floors, or maxima that rise too, the line may be less straight.
		 */
		double tolerance =
			rate *
			(tops_rise ? 1 : (double[]){ 0.05, 0.2, 0.5, 1 }[count - FEW_WINDOWS]);

		/* Readings drift along teeth by about what they miss. Noise wanders several times
		 * as far. */
		bool has_teeth = find_cycles(history, 10 * missed).second_s > 0;

		if (cycles.second_s > window_s ||
		    gain <= (has_teeth && !is_short ? MISSES_UNDER_TEETH : 8) * missed ||
		    spread > tolerance + 2 * missed / window_s)
			return none;
		error = MAX(error, missed / span_s);
	}
	return (struct growth){ GROWTH_ONGOING, end_s - gain / rate,
				gain / rate,	(int64_t)MIN(round(gain), 0x1p62),
				rate,		error };
}

/* The longest stretch that grows, unless a later part of it grows clearly faster. */
static struct growth measure_ongoing(const struct history *history)
{
	const struct window_range *end = history->points + history->count;
	struct growth best = { .state = GROWTH_NONE };

	for (size_t length = history->count;
	     length >= FEW_WINDOWS &&
	     end[-1].time_s - (end - length)->time_s >= history->query.min_span_s;
	     length -= MAX(1, length / 8)) {
		struct growth found = { 0 };

		/* The more windows, the less do steps weigh in the median. */
		for (size_t count = MIN(length, MANY_WINDOWS); !found.state && count >= FEW_WINDOWS;
		     count--)
			found = measure_stretch(history, history->count - length, count);
		if (found.bytes_per_s - found.error_bytes_per_s >
		    1.5 * (best.bytes_per_s + best.error_bytes_per_s))
			best = found;
	}
	return best;
}

/*
 * The rate is what the floor gained for good, less its steepest quarter, which may be one step, and
 * less the most that it ever gave back, which is the size of its noise.
 */
static struct growth measure_past(const struct history *history)
{
	struct window_range floors[PAST_WINDOWS] = { 0 };
	size_t count = MIN(history->count, PAST_WINDOWS), last = count - 1, quarter = count / 4;
	double given_back = 0, step = -1, step_s = 0;

	cut(history, 0, floors, count);
	for (size_t i = last; i-- > 0;) {
		given_back = MAX(given_back, floors[i].low - floors[i + 1].low);
		floors[i].low = MIN(floors[i].low, floors[i + 1].low);
	}
	for (size_t i = quarter; i < count; i++) {
		if (floors[i].low - floors[i - quarter].low > step) {
			step = floors[i].low - floors[i - quarter].low;
			step_s = floors[i].time_s - floors[i - quarter].time_s;
		}
	}

	double span_s = floors[last].time_s - floors[0].time_s,
	       gain = floors[last].low - floors[0].low;
	double lasting = gain - step - given_back, rate = lasting / (span_s - step_s);
	bool levelled = floors[last].low - floors[last - quarter].low < gain / 16;

	if (!isfinite(rate) || rate <= history->query.min_bytes_per_s ||
	    is_negligible(history, lasting, floors[last].low, span_s / (double)count) ||
	    (find_cycles(history, lasting / 2).longest_s > 0 &&
	     lasting <= 2 * trough_error(history)))
		return (struct growth){ .state = GROWTH_NONE };
	return (struct growth){ levelled ? GROWTH_LEVELLED : GROWTH_UNEVEN,
				floors[0].time_s,
				span_s,
				(int64_t)MIN(gain, 0x1p62),
				rate,
				fabs(gain / span_s - rate) };
}

/* Leaves out a closing fall, and what stays low after it: cleaning up at exit hides nothing. */
static void drop_shutdown(struct history *history)
{
	const struct window_range *points = history->points;
	size_t least = history->count - history->count / 3;
	double middle_floor = INFINITY;

	for (size_t i = history->count / 3; i < least; i++)
		middle_floor = MIN(middle_floor, points[i].low);
	while (history->count > least && points[history->count - 1].low < middle_floor)
		history->count--;
	for (size_t i = history->count - 1; i >= least && points[i].low <= points[i - 1].low; i--) {
		if (points[i].low < points[i - 1].low)
			history->count = i;
	}
}

static struct history history_of(const struct series *series, struct growth_query query)
{
	struct window_range *points = g_new0(struct window_range, series->count);

	for (size_t i = 0; i < series->count; i++) {
		double low = (double)series->points[i].low, high = (double)series->points[i].high;

		points[i] = (struct window_range){ series->points[i].time_s,
						   query.falling ? -high : low,
						   query.falling ? -low : high };
	}
	return (struct history){ points, series->count, query };
}

struct growth growth_measure(const struct series *series, struct growth_query query)
{
	if (series->count < GROWTH_MIN_POINTS || series_span_s(series) < query.min_span_s)
		return (struct growth){ .state = GROWTH_UNKNOWN };

	struct swing all = series_swing(series, INFINITY);

	/* Most figures stand still, which is far cheaper to see than to measure. */
	if ((double)all.high - (double)all.low < (double)MAX(query.min_bytes, 1))
		return (struct growth){ .state = GROWTH_NONE };

	struct history history = history_of(series, query);

	if (query.finished && history.count >= PAST_WINDOWS)
		drop_shutdown(&history);

	struct growth growth = measure_ongoing(&history);

	if (growth.state != GROWTH_ONGOING)
		growth = measure_past(&history);
	g_free(history.points);
	return growth;
}

struct growth growth_ongoing(const struct series *series, struct growth_query query)
{
	struct growth growth = growth_measure(series, query);

	if (growth.state == GROWTH_LEVELLED || growth.state == GROWTH_UNEVEN ||
	    (query.sparse && growth_has_ended(series, growth, growth.span_s / 3)))
		return (struct growth){ .state = GROWTH_NONE };
	return growth;
}

struct growth growth_net(const struct series *series, struct growth_query query, size_t windows)
{
	if (series->count < GROWTH_MIN_POINTS)
		return (struct growth){ .state = GROWTH_UNKNOWN };

	struct history history = history_of(series, query);
	g_autofree struct window_range *points = history.points;
	double first = INFINITY, last = INFINITY;

	if (query.finished && history.count >= PAST_WINDOWS)
		drop_shutdown(&history);

	size_t length = MAX(history.count / windows, 1), later = history.count - length;
	double span_s = points[later].time_s - points[0].time_s;

	for (size_t i = 0; i < length; i++) {
		first = MIN(first, points[i].low);
		last = MIN(last, points[later + i].low);
	}
	if (last <= first)
		return (struct growth){ .state = GROWTH_NONE };
	return (struct growth){ GROWTH_UNEVEN, points[0].time_s, span_s,
				(int64_t)MIN(last - first, 0x1p62),
				.bytes_per_s = (last - first) / span_s };
}

bool growth_has_ended(const struct series *series, struct growth growth, double span_s)
{
	struct swing lately = series_swing(series, span_s);

	return (double)(lately.high - lately.low) < growth.bytes_per_s * span_s / 3;
}

unsigned growth_count_teeth(const struct series *series, int64_t height)
{
	double peak = -INFINITY, trough = INFINITY;
	bool has_risen = false;
	unsigned teeth = 0;

	for (size_t i = 0; i < series->count; i++) {
		double low = (double)series->points[i].low, high = (double)series->points[i].high;

		if (has_risen && peak - low >= (double)height) {
			teeth++;
			has_risen = false;
			peak = trough = low;
		}
		trough = MIN(trough, low);
		peak = MAX(peak, high);
		has_risen |= high - trough >= (double)height;
	}
	return teeth;
}

double growth_hidden_bytes_per_s(const struct series *series)
{
	if (series->count < GROWTH_MIN_POINTS)
		return 0;

	struct history history = history_of(series, (struct growth_query){ 0 });
	double missed = trough_error(&history);

	g_free(history.points);
	return MISSES_UNDER_TEETH * missed / series_span_s(series);
}
