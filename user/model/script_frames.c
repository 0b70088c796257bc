#include "model/script_frames.h"

#include "base/text.h"

enum { MAX_FRAMES = 200000 };

struct script_frames {
	GMutex lock;
	GHashTable *by_key; /* struct frame */
	GStringChunk *strings;
};

struct script_frames *script_frames_new(void)
{
	struct script_frames *table = g_atomic_rc_box_new0(struct script_frames);

	g_mutex_init(&table->lock);
	table->by_key = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	table->strings = g_string_chunk_new(4096);
	return table;
}

struct script_frames *script_frames_ref(struct script_frames *table)
{
	return g_atomic_rc_box_acquire(table);
}

static void clear_table(void *data)
{
	struct script_frames *table = data;

	g_hash_table_unref(table->by_key);
	g_string_chunk_free(table->strings);
	g_mutex_clear(&table->lock);
}

void script_frames_unref(struct script_frames *table)
{
	if (table)
		g_atomic_rc_box_release_full(table, clear_table);
}

static const char *keep(struct script_frames *table, const char *raw)
{
	g_autofree char *clean = text_clean(raw, -1);

	return g_string_chunk_insert_const(table->strings, clean);
}

void script_frames_add(struct script_frames *table, uint64_t key, const char *function,
		       const char *file, int line)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	if (g_hash_table_size(table->by_key) >= MAX_FRAMES ||
	    g_hash_table_contains(table->by_key, GSIZE_TO_POINTER(key)))
		return;

	struct frame *frame = g_new(struct frame, 1);

	*frame = (struct frame){ .function = keep(table, function),
				 .file = keep(table, file),
				 .line = MAX(line, 0) };
	g_hash_table_insert(table->by_key, GSIZE_TO_POINTER(key), frame);
}

const struct frame *script_frames_find(struct script_frames *table, uint64_t key)
{
	if (!table)
		return NULL;

	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&table->lock);

	return g_hash_table_lookup(table->by_key, GSIZE_TO_POINTER(key));
}
