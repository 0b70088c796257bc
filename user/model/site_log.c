#include "model/site_log.h"

#include <math.h>
#include <string.h>

enum { MAX_MODULES = 4096 };

struct logged_stack {
	GBytes *frames; /* owned by the table of ids */
	double allocated_bytes, allocs;
	double live_bytes, peak_bytes;
};

struct site_log {
	struct mapping_table *mappings;

	GMutex lock;
	GArray *stacks;	    /* struct logged_stack, by id */
	GHashTable *ids;    /* by frames */
	GArray *modules;    /* struct loaded_module */
	GHashTable *blocks; /* a set of struct logged_block */
	bool has_heap, is_behind;
	int64_t mean_bytes; /* of the latest sample */
	int64_t lost_before, lost_here;
};

struct site_log *site_log_new(void)
{
	struct site_log *log = g_atomic_rc_box_new0(struct site_log);

	g_mutex_init(&log->lock);
	log->mappings = mapping_table_new();
	log->stacks = g_array_new(FALSE, FALSE, sizeof(struct logged_stack));
	log->ids = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
					 NULL);
	log->modules = g_array_new(FALSE, FALSE, sizeof(struct loaded_module));
	log->blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	return log;
}

struct site_log *site_log_ref(struct site_log *log)
{
	return log ? g_atomic_rc_box_acquire(log) : NULL;
}

static void clear_log(void *data)
{
	struct site_log *log = data;

	mapping_table_free(log->mappings);
	g_array_unref(log->stacks);
	g_hash_table_unref(log->ids);
	g_array_unref(log->modules);
	g_hash_table_unref(log->blocks);
	g_mutex_clear(&log->lock);
}

void site_log_unref(struct site_log *log)
{
	if (log)
		g_atomic_rc_box_release_full(log, clear_log);
}

struct mapping_table *site_log_mappings(const struct site_log *log)
{
	return log->mappings;
}

uint32_t site_log_find_stack(struct site_log *log, const uint64_t *frames, size_t depth)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	g_autoptr(GBytes) key = g_bytes_new_static(frames, depth * sizeof(*frames));

	return GPOINTER_TO_UINT(g_hash_table_lookup(log->ids, key));
}

uint32_t site_log_add_stack(struct site_log *log, const uint64_t *frames, size_t depth)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	g_autoptr(GBytes) key =
		g_bytes_new(frames, MIN(depth, SITE_LOG_MAX_FRAMES) * sizeof(*frames));
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(log->ids, key));

	if (id || log->stacks->len >= SITE_LOG_MAX_STACKS)
		return id;
	id = SITE_LOG_FIRST_ID + log->stacks->len;
	g_array_append_vals(log->stacks, &(struct logged_stack){ .frames = key }, 1);
	g_hash_table_insert(log->ids, g_bytes_ref(key), GUINT_TO_POINTER(id));
	return id;
}

static struct logged_stack *stack_of(const struct site_log *log, uint32_t id)
{
	return &g_array_index(log->stacks, struct logged_stack, id - SITE_LOG_FIRST_ID);
}

size_t site_log_read_stack(struct site_log *log, uint32_t id, uint64_t frames[SITE_LOG_MAX_FRAMES])
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	size_t bytes = 0;
	const void *data = id - SITE_LOG_FIRST_ID < log->stacks->len
				   ? g_bytes_get_data(stack_of(log, id)->frames, &bytes)
				   : NULL;

	if (data)
		memcpy(frames, data, bytes);
	return bytes / sizeof(*frames);
}

void site_log_add_module(struct site_log *log, const struct loaded_module *module)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	if (log->modules->len < MAX_MODULES)
		g_array_append_vals(log->modules, module, 1);
}

GArray *site_log_list_modules(struct site_log *log)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	return g_array_copy(log->modules);
}

void site_log_add_block(struct site_log *log, const struct logged_block *block)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	double weight = logged_block_weight(block);

	if (!block->stack_id) {
		log->lost_here++;
		return;
	}

	struct logged_stack *stack = stack_of(log, block->stack_id);

	stack->allocs += weight;
	stack->allocated_bytes += weight * (double)block->bytes;
	stack->live_bytes += weight * (double)block->bytes;
	stack->peak_bytes = fmax(stack->peak_bytes, stack->live_bytes);
	log->mean_bytes = block->mean_bytes;
	g_hash_table_add(log->blocks, g_memdup2(block, sizeof(*block)));
}

void site_log_free_block(struct site_log *log, uint64_t sample)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	const struct logged_block *block = g_hash_table_lookup(log->blocks, &sample);

	if (!block)
		return;
	stack_of(log, block->stack_id)->live_bytes -=
		logged_block_weight(block) * (double)block->bytes;
	g_hash_table_remove(log->blocks, &sample);
}

void site_log_set_behind(struct site_log *log, bool is_behind)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	log->is_behind = is_behind;
}

bool site_log_is_behind(struct site_log *log)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	return log->is_behind;
}

void site_log_vouch_for_heap(struct site_log *log, bool is_sound, int64_t lost_samples)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	log->has_heap = is_sound;
	log->lost_before = lost_samples;
}

bool site_log_has_heap(struct site_log *log)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);

	return log->has_heap;
}

static int64_t whole(double sum)
{
	return llround(fmin(sum, (double)SITE_MOST_BYTES));
}

GArray *site_log_read_heap(struct site_log *log, struct profile *profile)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&log->lock);
	GArray *blocks = g_array_new(FALSE, FALSE, sizeof(struct logged_block));
	GHashTableIter each;
	void *block;

	if (!log->has_heap)
		return blocks;
	profile->sample_bytes = MAX(log->mean_bytes, 1);
	profile->lost_samples = log->lost_before + log->lost_here;
	for (uint32_t id = SITE_LOG_FIRST_ID; id < SITE_LOG_FIRST_ID + log->stacks->len; id++) {
		const struct logged_stack *stack = stack_of(log, id);
		struct profile_stack totals = { .id = id,
						.allocated_bytes = whole(stack->allocated_bytes),
						.allocs = whole(stack->allocs),
						.peak_bytes = whole(stack->peak_bytes) };

		if (totals.allocs)
			g_array_append_val(profile->stacks, totals);
	}
	for (g_hash_table_iter_init(&each, log->blocks);
	     g_hash_table_iter_next(&each, &block, NULL);)
		g_array_append_vals(blocks, block, 1);
	return blocks;
}
