/*
 * The Node backend. V8's heap is scattered chunks, each aligned to 256 KiB, and each begins with a
 * record of its size and use, or a pointer to one. The chunks of all threads' heaps count.
 */
#include "runtimes/backend.h"

enum {
	OLDEST_MAJOR = 18,
	NEWEST_MAJOR = 26,
	CHUNK_BYTES = 256 << 10,
	MOST_HEADER_BYTES = 128 << 10,
	RECORD_WORDS = 64,
	/* The young generation is two halves, and new objects go to one of them. */
	FLAG_IDLE_HALF = 1 << 3,
	FLAG_ACTIVE_HALF = 1 << 4,
	/* Where the next object goes is kept in the Isolate, at most so far before its Heap. */
	ISOLATE_BYTES = 96 << 10,
	MOST_ISOLATES = 256,
};

/* Which word of a chunk's record holds what. The flags are always in the chunk itself. */
static const struct v8_layout {
	bool is_apart; /* the chunk's second word points to the record */
	uint8_t flags, bytes, heap, area_start, area_end, allocated;
	uint8_t space; /* to which it belongs, or 0 if that is not looked at */
} v8_layouts[] = {
	{ false, 1, 0, 2, 3, 4, 5, 0 }, /* Node 18 and 20 */
	{ false, 0, 2, 3, 4, 5, 6, 0 }, /* 22 */
	{ true, 0, 6, 8, 9, 7, 3, 10 }, /* 24 and 26 */
};

struct v8_chunk {
	uint64_t record, flags, bytes, heap;
	uint64_t area_start, area_end; /* where objects can lie */
	uint64_t allocated_bytes;      /* in the young generation, the whole area */
};

struct v8_walk {
	struct memory *memory;
	GArray *ranges;
	GHashTable *young;   /* struct v8_chunk of the active halves, by address */
	GHashTable *records; /* of those chunks */
	GHashTable *heaps;   /* to which they belong */
	int64_t chunks, old_bytes, large_young_bytes;
};

static bool read_chunk(struct memory *memory, uint64_t start, struct v8_chunk *chunk)
{
	uint64_t head[11], apart[11];

	if (!memory_read(memory, start, head, sizeof(head)))
		return false;
	for (const struct v8_layout *layout = v8_layouts;
	     layout < v8_layouts + G_N_ELEMENTS(v8_layouts); layout++) {
		const uint64_t *words = layout->is_apart ? apart : head;

		if (layout->is_apart && !(runtime_points_to_data(memory, head[1]) &&
					  memory_read(memory, head[1], apart, sizeof(apart))))
			continue;
		/* A chunk that waits in V8's pool for reuse keeps the rest of its record. */
		if (layout->space && !words[layout->space])
			continue;
		*chunk = (struct v8_chunk){ layout->is_apart ? head[1] : start,
					    head[layout->flags],
					    words[layout->bytes],
					    words[layout->heap],
					    words[layout->area_start],
					    words[layout->area_end],
					    words[layout->allocated] };
		if (chunk->bytes % MIN_PAGE_BYTES == 0 && !(chunk->bytes >> 40) &&
		    chunk->area_start > start && chunk->area_start - start <= MOST_HEADER_BYTES &&
		    chunk->area_end > chunk->area_start &&
		    chunk->area_end - start <= chunk->bytes &&
		    chunk->allocated_bytes <= chunk->bytes &&
		    runtime_points_to_data(memory, chunk->heap))
			return true;
	}
	return false;
}

static void add_chunk(struct v8_walk *walk, uint64_t start, const struct v8_chunk *chunk)
{
	/* A large object has a chunk to itself, which ends where it does. */
	bool is_large = chunk->bytes != CHUNK_BYTES || chunk->area_end != start + CHUNK_BYTES;

	address_ranges_add(walk->ranges, start, start + chunk->bytes);
	walk->chunks++;
	if (!(chunk->flags & (FLAG_IDLE_HALF | FLAG_ACTIVE_HALF))) {
		walk->old_bytes += (int64_t)chunk->allocated_bytes;
	} else if (is_large) {
		walk->large_young_bytes += (int64_t)chunk->allocated_bytes;
	} else if (chunk->flags & FLAG_ACTIVE_HALF) {
		g_hash_table_insert(walk->young, GSIZE_TO_POINTER(start),
				    g_memdup2(chunk, sizeof(*chunk)));
		g_hash_table_add(walk->records, GSIZE_TO_POINTER(chunk->record));
		g_hash_table_add(walk->heaps, GSIZE_TO_POINTER(chunk->heap));
	}
}

static void find_chunks(struct v8_walk *walk)
{
	const GArray *maps = memory_maps(walk->memory);
	uint64_t at = 0;

	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		struct v8_chunk chunk;

		if (mapping->inode || !mapping->readable || g_str_equal(mapping->path, "[heap]"))
			continue;
		for (at = MAX(at, mapping->start);;) {
			at = (at + CHUNK_BYTES - 1) & -(uint64_t)CHUNK_BYTES;
			if (at >= mapping->end)
				break;
			if (read_chunk(walk->memory, at, &chunk)) {
				add_chunk(walk, at, &chunk);
				at += chunk.bytes;
			} else {
				at = MAX(at + 1,
					 memory_next_resident(walk->memory, at + 1, mapping->end));
			}
		}
	}
}

/* The chunks of a half are a list, whose two links are the only words that lead to another. */
static uint64_t previous_record(const struct v8_walk *walk, uint64_t record, size_t *link)
{
	uint64_t words[RECORD_WORDS];

	if (!memory_read(walk->memory, record, words, sizeof(words)))
		return 0;
	for (size_t i = 2; !*link && i + 1 < RECORD_WORDS; i++) {
		if (words[i] == record ||
		    !g_hash_table_contains(walk->records, GSIZE_TO_POINTER(words[i])))
			continue;
		/* `next` comes first. It is that if the chunk it leads to points back just after.
		 */
		*link = memory_word(walk->memory, words[i] + (i + 1) * 8) == record ? i + 1 : i;
	}
	return *link ? words[*link] : 0;
}

/* The active half is filled in the order of its list, up to `top`. */
static int64_t filled_bytes(const struct v8_walk *walk, const struct v8_chunk *chunk, uint64_t top)
{
	uint64_t record = chunk->record, full = 0;
	size_t link = 0;

	while (full < g_hash_table_size(walk->young) &&
	       (record = previous_record(walk, record, &link)))
		full++;
	return (int64_t)(full * (chunk->area_end - chunk->area_start) + top - chunk->area_start);
}

/* Looks for the start, top and limit of the run that is being handed out. */
static figure young_bytes(const struct v8_walk *walk, uint64_t heap)
{
	uint64_t words[MIN_PAGE_BYTES / 8 + 2];

	for (uint64_t done = 0; done < ISOLATE_BYTES; done += MIN_PAGE_BYTES) {
		size_t count = memory_read_some(walk->memory, heap - heap % MIN_PAGE_BYTES - done,
						words, sizeof(words)) /
			       8;

		for (size_t i = 0; i + 2 < count; i++) {
			const struct v8_chunk *chunk = g_hash_table_lookup(
				walk->young,
				GSIZE_TO_POINTER((words[i] - 1) & -(uint64_t)CHUNK_BYTES));

			/* A pointer to an object is odd. */
			if (chunk && chunk->heap == heap &&
			    !((words[i] | words[i + 1] | words[i + 2]) & 1) &&
			    chunk->area_start <= words[i] && words[i] <= words[i + 1] &&
			    words[i + 1] <= words[i + 2] && words[i + 2] <= chunk->area_end)
				return filled_bytes(walk, chunk, words[i + 1]);
		}
	}
	return FIGURE_ABSENT;
}

static figure used_bytes(const struct v8_walk *walk)
{
	figure total = walk->old_bytes + walk->large_young_bytes;
	GHashTableIter iterator;
	void *heap;

	if (g_hash_table_size(walk->heaps) > MOST_ISOLATES)
		return FIGURE_ABSENT;
	g_hash_table_iter_init(&iterator, walk->heaps);
	while (g_hash_table_iter_next(&iterator, &heap, NULL)) {
		figure bytes = young_bytes(walk, GPOINTER_TO_SIZE(heap));

		if (!figure_known(bytes))
			return FIGURE_ABSENT;
		total += bytes;
	}
	return total;
}

static const char *add_regions(struct runtime_instance *instance, struct ledger_builder *builder)
{
	g_autoptr(GHashTable) young = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) records = g_hash_table_new(NULL, NULL),
			      heaps = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) ranges = address_ranges_new();
	struct v8_walk walk = { instance->memory, ranges, young, records, heaps, 0, 0, 0 };
	struct ledger_region region = ledger_region_new(LEDGER_V8_HEAP, LEDGER_RUNTIME);
	char version[sizeof(instance->version)];
	int64_t major;

	/* Node's metadata begins with its version, as a std::string. */
	memory_read_string(walk.memory, memory_word(walk.memory, instance->landmarks[1]), version,
			   sizeof(version));
	major = g_ascii_strtoll(version, NULL, 10);
	if (major <= 0)
		return "Its JavaScript heap is not told apart: Node is still starting, or does not "
		       "tell its version.";
	g_strlcpy(instance->version, version, sizeof(instance->version));
	if (major < OLDEST_MAJOR || major > NEWEST_MAJOR)
		return "Its JavaScript heap is not told apart: only Node 18 to 26 is known.";
	find_chunks(&walk);
	if (!walk.chunks)
		return "Its JavaScript heap is not told apart: V8 has not set it up, or was built "
		       "with a layout that is not known.";
	region.count = walk.chunks;
	region.surviving_bytes = walk.old_bytes;
	/* This lacks a figure while a collection runs, which is no news. */
	region.used_bytes = used_bytes(&walk);
	ledger_builder_add_region(builder, region, g_steal_pointer(&ranges));
	return NULL;
}

const struct runtime_backend runtime_node = {
	.name = "node",
	.library = "libnode.so",
	.landmarks = { "node_module_register", "_ZN4node11per_process8metadataE" },
	.add_regions = add_regions,
};
