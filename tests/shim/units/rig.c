/* An allocator that keeps one size class in a page as jemalloc does, and reuses pages eagerly. */
#include "rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { SLABS = 4096, SLAB_BYTES = 3 * LAYOUT_PAGE, LARGE_SHIFT = 20, MAX_CLASS = 4096 };

#define SLAB_START (UINT64_C(0x7a) << 32)
#define LARGE_START (UINT64_C(0x7b) << 36)

static struct slab {
	size_t class_bytes;
	size_t given;
	size_t live;
} slabs[SLABS];

static struct slab *filling[MAX_CLASS / 8 + 1];
static uint64_t large_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__thread void (*rig_during_call)(void);

static size_t class_of(size_t bytes, int flags)
{
	size_t spacing = settings.form == LAYOUT_FLAT ? 32 : bytes <= 8 ? 8 : 16;

	while (bytes > spacing * 8)
		spacing *= 2;
	return round_up(bytes ? bytes : 1, spacing) + flags;
}

static uintptr_t take(size_t bytes)
{
	size_t class_bytes = class_of(bytes, 0);

	if (class_bytes > MAX_CLASS)
		return LARGE_START + (large_count++ << LARGE_SHIFT);

	struct slab *slab = filling[class_bytes / 8];

	if (!slab || slab->class_bytes != class_bytes ||
	    (slab->given + 1) * class_bytes > SLAB_BYTES) {
		for (slab = slabs; slab->live > 0; slab++)
			assert_true(slab + 1 < slabs + SLABS);
		*slab = (struct slab){ .class_bytes = class_bytes };
		filling[class_bytes / 8] = slab;
	}
	slab->live++;
	return SLAB_START + (slab - slabs) * SLAB_BYTES + slab->given++ * class_bytes;
}

static void *fake_realloc(void *old, size_t bytes)
{
	if (rig_during_call)
		rig_during_call();
	if (bytes > RIG_MAX_BYTES && bytes != SIZE_MAX)
		return NULL;
	pthread_mutex_lock(&lock);

	uintptr_t block = bytes == SIZE_MAX ? 0 : take(bytes);

	if (old && (uintptr_t)old < LARGE_START)
		slabs[((uintptr_t)old - SLAB_START) / SLAB_BYTES].live--;
	pthread_mutex_unlock(&lock);
	return (void *)block;
}

static void *fake_malloc(size_t bytes)
{
	return fake_realloc(NULL, bytes);
}

static void fake_free(void *block)
{
	fake_realloc(block, SIZE_MAX);
}

struct next next = { fake_malloc, fake_free, .realloc = fake_realloc };

bool next_is_early(const void *block)
{
	return block == &next;
}

void *next_move_early(void *block, size_t bytes)
{
	fail_msg("%p of %zu bytes is not early", block, bytes);
	return NULL;
}

bool life_before_start(void)
{
	const char *form = getenv("FORM");

	if (!form)
		return false;

	settings.form = !strcmp(form, "flat")	? LAYOUT_FLAT
			: !strcmp(form, "rows") ? LAYOUT_ROWS
						: LAYOUT_PLANES;
	return rows_learn_classes(class_of);
}

void life_after_start(void)
{
}
