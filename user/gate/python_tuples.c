#include "gate/python_tuples.h"

#include <math.h>

/* How many times the user's largest size a run may be that looks past a list. */
enum { MAX_LEAP = 64 };

double python_tuples_fill_at(struct rise rise)
{
	if (!rise.blocks || rise.bytes / rise.blocks > PYTHON_KEPT_BYTES + 1)
		return 0;

	double size = PYTHON_KEPT_BLOCKS * rise.span / rise.blocks;

	return size > rise.last_size * 0.75 && rise.blocks < 1.5 * rise.span ? size : 0;
}

/* A leak holds two and a half times a full list by then, so a list's rate has fallen by over half.
 */
int64_t python_tuples_size_past(struct rise rise, double users_size)
{
	if (!python_tuples_fill_at(rise))
		return 0;

	double rate = rise.bytes / rise.span;
	double times = ceil(2.5 * PYTHON_KEPT_BLOCKS * PYTHON_KEPT_BYTES / rate / users_size);

	return times <= MAX_LEAP ? llround(times * users_size) : 0;
}
