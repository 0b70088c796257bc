#include "core/api.h"

#include <errno.h>
#include <string.h>

#include "base/hash_table.h"
#include "core/life.h"
#include "core/light.h"
#include "sites/stacks.h"
#include "state/publish.h"

_Static_assert(sizeof(struct removed_block) <= sizeof(struct accountd_realloc),
	       "the state has room");

/* A share is claimed by the hash of its name, so that two threads never open one name twice. */
static struct share_claim {
	uint64_t hash;
	char name[sizeof(published->share_names[0])];
} shares[FORMAT_SHARES] = { { .name = "malloc" } };

static const char noted_name[sizeof(shares[0].name)] = "noted";

void api_fill_segment(struct format_head *head)
{
	for (size_t i = 0; i < FORMAT_SHARES; i++)
		memcpy(head->header.share_names[i], shares[i].name, sizeof(shares[i].name));
	pools_fill_segment(head);
}

static size_t balance(void)
{
	return life_ready() ? threads_balance() : 0;
}

static void mark(const char *label)
{
	int saved = errno;

	if (!life_ready())
		return;

	size_t ring = published->regions[FORMAT_REGION_MARKS].capacity_bytes;
	uint64_t number = add_relaxed(&published->marks, 1);
	struct format_mark *entry = NULL;

	if (ring > 0)
		entry = publish_reach(FORMAT_REGION_MARKS, (number - 1) * sizeof(*entry) % ring,
				      sizeof(*entry));
	if (entry) {
		/* A full barrier: no reader may pair the old number with the new contents. */
		__atomic_exchange_n(&entry->number, 0, __ATOMIC_SEQ_CST);
		entry->time_ns = kernel_now_ns();
		entry->balance_bytes = threads_exact_balance() + estimate_bytes();
		publish_text(entry->label, sizeof(entry->label), label);
		store_release(&entry->number, number);
	}
	errno = saved;
}

static void name_share(unsigned share, const char name[sizeof(shares[0].name)])
{
	memcpy(shares[share].name, name, sizeof(shares[share].name));
	if (life_ready())
		memcpy(published->share_names[share], name, sizeof(shares[share].name));
}

static unsigned share_open(const char *name)
{
	char cut[sizeof(shares[0].name)];
	uint64_t hash = 0;

	publish_text(cut, sizeof(cut), name);
	if (!cut[0] || strcmp(cut, noted_name) == 0)
		return ACCOUNTD_SHARE_NOTED;
	for (const char *letter = cut; *letter; letter++)
		hash = hash_mix(hash ^ (unsigned char)*letter) | 1;

	for (unsigned i = ACCOUNTD_SHARE_NOTED + 1; i < FORMAT_SHARES; i++) {
		uint64_t found = 0;

		if (swap_if(&shares[i].hash, &found, hash)) {
			name_share(i, cut);
			return i;
		}
		if (found == hash)
			return i;
	}
	return ACCOUNTD_SHARE_NOTED;
}

HOT_INLINE bool is_named(unsigned share)
{
	return share > ACCOUNTD_SHARE_NOTED && share < FORMAT_SHARES;
}

/* The default share is shown from its first use. */
HOT_INLINE unsigned valid_share(unsigned share)
{
	uint64_t *named = &shares[ACCOUNTD_SHARE_NOTED].hash;

	if (is_named(share))
		return share;
	if (unlikely(!load_relaxed(named)) && change(named, 0, 1))
		name_share(ACCOUNTD_SHARE_NOTED, noted_name);
	return ACCOUNTD_SHARE_NOTED;
}

HOT_INLINE void alloc_in_share(unsigned share, void *block, size_t bytes)
{
	struct thread_counts *thread = thread_armed();

	/* The program gives the size, and one that no budget could cover must not wrap it. */
	if (unlikely(!thread || bytes >= THREAD_BATCH_BYTES ||
		     !track_fast_alloc(thread, LAYOUT_PLANES, share, block, bytes)))
		track_alloc(block, bytes, bytes, share);
}

/* Apart, so that a named share in a linked program needs no stack frame. */
OUTLINED static void share_alloc_carefully(unsigned share, void *block, size_t bytes)
{
	share = valid_share(share);
	if (settings.flags & FORMAT_PRELOADED && track_is_mallocs(block))
		track_alloc(block, bytes, bytes, share);
	else
		alloc_in_share(share, block, bytes);
}

static void share_alloc(unsigned share, void *block, size_t bytes)
{
	if (likely(is_named(share) && !(settings.flags & FORMAT_PRELOADED)))
		alloc_in_share(share, block, bytes);
	else
		share_alloc_carefully(share, block, bytes);
}

HOT_INLINE void free_in_share(unsigned share, void *block)
{
	struct thread_counts *thread = thread_armed();
	enum track_step step = TRACK_DECLINED;

	if (likely(thread))
		step = track_fast_free(thread, LAYOUT_PLANES, share, block);
	if (unlikely(step == TRACK_DECLINED))
		track_free(block, share);
	else if (unlikely(step == TRACK_RENEW))
		track_renew();
}

OUTLINED static void share_free_noted(void *block)
{
	free_in_share(valid_share(ACCOUNTD_SHARE_NOTED), block);
}

static void share_free(unsigned share, void *block)
{
	if (likely(is_named(share)))
		free_in_share(share, block);
	else
		share_free_noted(block);
}

static void realloc_begin(struct accountd_realloc *state, unsigned share, void *block)
{
	struct removed_block old;

	track_remove(&old, block, valid_share(share));
	memcpy(state, &old, sizeof(old));
}

static void realloc_end(struct accountd_realloc *state, void *block, size_t bytes)
{
	struct removed_block old;

	memcpy(&old, state, sizeof(old));
	track_reinsert(&old, block, bytes, bytes);
}

static void note_call(void)
{
	self.calls++;
}

static void share_measure(unsigned share, size_t (*usable_size)(void *block))
{
	/* The default share may hold the blocks of several allocators. */
	if (valid_share(share) != ACCOUNTD_SHARE_NOTED)
		light_measure(share, usable_size, 0);
}

static int is_light(void)
{
	return life_ready() && settings.light;
}

_Static_assert(offsetof(struct thread_locals, calls) == offsetof(struct accountd_thread, calls) &&
		       offsetof(struct thread_locals, inline_slot) ==
			       offsetof(struct accountd_thread, slot),
	       "an adapter knows where these are");
_Static_assert(offsetof(struct thread_counts, in_budget_bytes) == 0 &&
		       offsetof(struct thread_counts, out_budget_bytes) == 8 &&
		       offsetof(struct thread_area, head.slots[0].in.sum) == ACCOUNTD_IN_FLOW &&
		       offsetof(struct thread_area, head.slots[0].out.sum) == ACCOUNTD_OUT_FLOW &&
		       (int)FORMAT_FLOW_CALL == ACCOUNTD_FLOW_CALL,
	       "and these");
_Static_assert((int)FILTER_SHIFT == ACCOUNTD_FILTER_SHIFT &&
		       (int)FILTER_BYTES == ACCOUNTD_FILTER_BYTES,
	       "and how to read the filter");

static struct accountd_thread *thread_open(unsigned share, const uint8_t **cells)
{
	if (!is_light() || !light_open_sized(valid_share(share)))
		return NULL;
	if (!self.inline_slot)
		self.inline_slot = &thread_no_slot;
	*cells = filter;
	return (struct accountd_thread *)&self;
}

static uint64_t *thread_calls(void)
{
	return &self.calls;
}

static void sized_alloc(unsigned share, void *block, size_t bytes)
{
	const struct removed_block none = { .bytes = TABLE_NO_SIZE, .share = valid_share(share) };
	int saved = errno;

	if (is_light())
		light_sized_reinsert(&none, block, bytes);
	errno = saved;
}

static void sized_free(unsigned share, void *block, size_t bytes)
{
	if (is_light())
		light_sized_free(block, bytes, valid_share(share));
}

static void sized_realloc_begin(struct accountd_realloc *state, unsigned share, void *block,
				size_t bytes)
{
	struct removed_block old;

	track_remove(&old, block, valid_share(share));
	old.bytes = clamp_bytes(bytes);
	old.sized = settings.light;
	memcpy(state, &old, sizeof(old));
}

const struct accountd_light_api api_light_table = {
	.share_measure = share_measure,
	.is_on = is_light,
	.sized_alloc = sized_alloc,
	.sized_free = sized_free,
	.sized_realloc_begin = sized_realloc_begin,
	.thread_open = thread_open,
	.thread_calls = thread_calls,
	.api = &api_table,
};

const struct accountd_api api_table = {
	.balance = balance,
	.pool_open = pool_open,
	.pool_grow = pool_grow,
	.pool_shrink = pool_shrink,
	.pool_close = pool_close,
	.mark = mark,
	.share_open = share_open,
	.share_alloc = share_alloc,
	.share_free = share_free,
	.realloc_begin = realloc_begin,
	.realloc_end = realloc_end,
	.note_call = note_call,
};

/* For the pytest plug-in. Unlike balance() it does not lag, since it reads every thread's counts.
 */
EXPORT int64_t accountd_exact_balance_v1(void);
EXPORT int64_t accountd_exact_balance_v1(void)
{
	return life_ready() ? threads_exact_balance() : 0;
}

/* For the plug-in too: unwinding the start-up of pytest would take most of a run's time. */
EXPORT void accountd_skip_stacks_v1(int skip);
EXPORT void accountd_skip_stacks_v1(int skip)
{
	/* Relaxed: another thread that is late to see it only takes or skips a few more. */
	store_relaxed(&stacks_skipped, skip != 0);
}

extern EXPORT const struct accountd_api accountd_api_v1 __attribute__((alias("api_table")));
extern EXPORT const struct accountd_light_api accountd_light_api_v1
	__attribute__((alias("api_light_table")));
