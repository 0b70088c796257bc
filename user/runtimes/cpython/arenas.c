/*
 * The CPython backend. Objects of up to 512 bytes lie in pymalloc's arenas, which are mapped
 * outside malloc. An arena is cut into pools, each for blocks of one size, and is unmapped only
 * when all of them are free. A table lists the arenas. No symbol names it, so it is told by its
 * content.
 */
#include <string.h>
#include <unistd.h>

#include "runtimes/cpython/cpython.h"
#include "target/statics.h"

enum { OLDEST_MINOR = 9, NEWEST_MINOR = 14 };
enum { SIZE_CLASSES = 32, SIZE_STEP_BYTES = 16, LEAST_TABLE_ENTRIES = 16, MOST_ARENAS = 1 << 20 };

/* CPython's struct arena_object. */
struct pymalloc_arena {
	uint64_t start;	    /* 0 if the entry is unused, and then only `next` is set */
	uint64_t untouched; /* the first pool that has never been used */
	uint32_t free_pools, pools;
	uint64_t first_free_pool, next, previous;
};

/* Its struct pool_header. */
struct pymalloc_pool {
	uint32_t live_blocks, padding;
	uint64_t first_free, next, previous;
	uint32_t arena_index, size_class;
	uint32_t untouched_offset, last_offset;
};

struct arena_walk {
	const struct runtime_instance *instance;
	struct block_tally *tally; /* or NULL */
	uint64_t table;
	uint64_t last_word; /* of the static data, and where it lay */
	uint64_t last_address;

	GArray *ranges;
	int64_t arenas, used_bytes;
	int64_t pools, unread_pools;
};

static void match_version(void *version, const struct elf_piece *piece)
{
	static const char start[] = { '\0', '3', '.' };
	const char *at = (const char *)piece->bytes, *end = at + piece->size;

	for (; !*(char *)version && (at = memmem(at, end - at, start, sizeof(start))); at++) {
		g_autofree char *text = g_strndup(at + 1, MIN(end - at - 1, 16));

		if (g_regex_match_simple("^3\\.(9|10)\\.\\d+((a|b|rc)\\d)?\\+?$", text, G_REGEX_RAW,
					 0) &&
		    at + 1 + strlen(text) < end)
			g_strlcpy(version, text, 16);
	}
}

/* Since 3.11 the version is exported as a number. Before that, it is only a string. */
static void version_in_file(const struct elf_file *file, struct runtime_instance *instance)
{
	uint64_t address = instance->landmarks[1];

	for (guint i = 0; address && i < file->segments->len; i++) {
		const GElf_Phdr *all = (const GElf_Phdr *)file->segments->data;
		uint64_t skipped = address + page_floor(all[0].p_vaddr) - all[i].p_vaddr;
		uint32_t number;

		if (skipped < all[i].p_filesz &&
		    pread(file->fd, &number, 4, (off_t)(all[i].p_offset + skipped)) == 4)
			g_snprintf(instance->version, sizeof(instance->version), "%u.%u.%u",
				   number >> 24, number >> 16 & 0xff, number >> 8 & 0xff);
	}
	if (!address)
		elf_file_scan(file, PF_W, match_version, instance->version);
}

int cpython_minor_version(const struct runtime_instance *instance)
{
	bool is_free_threaded = instance->landmarks[2];
	int64_t minor = g_str_has_prefix(instance->version, "3.")
				? g_ascii_strtoll(instance->version + 2, NULL, 10)
				: 0;

	return minor >= OLDEST_MINOR && minor <= NEWEST_MINOR && !is_free_threaded ? (int)minor : 0;
}

static uint64_t pool_bytes(const struct arena_walk *walk)
{
	return cpython_minor_version(walk->instance) < 10 ? 4 << 10 : 16 << 10;
}

/* Pools are aligned to their size and arenas are not, so the last of these may not fit. */
enum { POOLS_PER_ARENA = 64 };

static bool is_arena(const struct pymalloc_arena *arena, uint64_t pool_bytes)
{
	return arena->start && !(arena->start >> 56) && arena->untouched % pool_bytes == 0 &&
	       arena->untouched - arena->start <= POOLS_PER_ARENA * pool_bytes &&
	       arena->pools == POOLS_PER_ARENA - (arena->start % pool_bytes != 0) &&
	       arena->free_pools <= arena->pools;
}

/* The size of its blocks, or 0 if it is no pool of that arena. */
static uint64_t read_pool(struct memory *memory, uint64_t address, uint64_t pool_bytes,
			  uint64_t arena_index, struct pymalloc_pool *pool)
{
	uint64_t block_bytes;

	if (!memory_read(memory, address, pool, sizeof(*pool)) || pool->size_class >= SIZE_CLASSES)
		return 0;
	block_bytes = (pool->size_class + 1ULL) * SIZE_STEP_BYTES;
	return pool->arena_index == arena_index && pool->last_offset == pool_bytes - block_bytes &&
			       pool->untouched_offset <= pool_bytes &&
			       pool->untouched_offset >=
				       sizeof(*pool) + pool->live_blocks * block_bytes
		       ? block_bytes
		       : 0;
}

/* The table begins with the interpreter's first arena, which is never freed. */
static bool is_table(const struct arena_walk *walk, uint64_t address)
{
	struct memory *memory = walk->instance->memory;
	uint64_t bytes = pool_bytes(walk);
	struct pymalloc_arena arena;
	struct pymalloc_pool pool;

	return address % 16 == 0 && runtime_points_to_data(memory, address) &&
	       memory_peek(memory, address, &arena, sizeof(arena)) && is_arena(&arena, bytes) &&
	       read_pool(memory, (arena.start + bytes - 1) & -bytes, bytes, 0, &pool);
}

/* The pointer to the table is in .bss, or in 3.12 in a struct where the table's length follows. */
static void try_word(void *context, uint64_t address, uint64_t word)
{
	struct arena_walk *walk = context;
	uint32_t length = word;

	if (walk->table)
		return;
	if (address >= walk->instance->bss_start && is_table(walk, word))
		walk->table = word;
	else if (length >= LEAST_TABLE_ENTRIES && !(length & (length - 1)) && word == length &&
		 address == walk->last_address + 8 && is_table(walk, walk->last_word))
		walk->table = walk->last_word;
	walk->last_address = address;
	walk->last_word = word;
}

static void tally_pool(struct block_tally *tally, uint64_t address,
		       const struct pymalloc_pool *pool, uint64_t block_bytes)
{
	int64_t blocks = 0;

	for (uint64_t at = sizeof(*pool); at + block_bytes <= pool->untouched_offset;
	     at += block_bytes, blocks++)
		block_tally_add(tally, address + at, block_bytes);
	block_tally_discount(tally, block_bytes, blocks - pool->live_blocks);
}

static void add_arena(struct arena_walk *walk, const struct pymalloc_arena *arena, uint64_t index)
{
	uint64_t bytes = pool_bytes(walk);

	address_ranges_add(walk->ranges, arena->start, arena->start + POOLS_PER_ARENA * bytes);
	walk->arenas++;
	for (uint64_t at = (arena->start + bytes - 1) & -bytes; at < arena->untouched;
	     at += bytes) {
		struct pymalloc_pool pool;
		uint64_t block_bytes = read_pool(walk->instance->memory, at, bytes, index, &pool);

		walk->pools++;
		walk->unread_pools += !block_bytes;
		if (!block_bytes || !pool.live_blocks)
			continue;
		walk->used_bytes += (int64_t)(pool.live_blocks * block_bytes);
		if (walk->tally)
			tally_pool(walk->tally, at, &pool, block_bytes);
	}
}

/* The unused entries form one list within the table. So what does not fit lies past its end. */
static void walk_arenas(struct arena_walk *walk)
{
	const struct runtime_instance *instance = walk->instance;
	bool has_list_end = false;
	struct pymalloc_arena arena;

	statics_visit(instance->memory,
		      cpython_minor_version(instance) == 12 ? instance->data_start
							    : instance->bss_start,
		      instance->data_end, try_word, walk);
	for (uint64_t i = 0; walk->table && i < MOST_ARENAS; i++) {
		if (!memory_read(instance->memory, walk->table + i * sizeof(arena), &arena,
				 sizeof(arena)))
			return;
		if (is_arena(&arena, pool_bytes(walk)))
			add_arena(walk, &arena, i);
		else if (arena.start ||
			 (arena.next ? (arena.next - walk->table) % sizeof(arena) : has_list_end))
			return;
		else
			has_list_end |= !arena.next;
	}
}

void cpython_tally_blocks(const struct runtime_instance *instance, struct block_tally *tally)
{
	g_autoptr(GArray) ranges = address_ranges_new();

	walk_arenas(&(struct arena_walk){ .instance = instance, .tally = tally, .ranges = ranges });
}

static const char *add_regions(struct runtime_instance *instance, struct ledger_builder *builder)
{
	g_autoptr(GArray) ranges = address_ranges_new();
	struct arena_walk walk = { .instance = instance, .ranges = ranges };
	struct ledger_region region = ledger_region_new(LEDGER_PYTHON_HEAP, LEDGER_RUNTIME);
	bool is_read;

	if (!cpython_minor_version(instance))
		return "Its Python heap is not told apart: only CPython 3.9 to 3.14 is known, and "
		       "not its free-threaded build.";
	walk_arenas(&walk);
	if (!walk.arenas)
		return "No arena of pymalloc was found. There is none before Python starts, or "
		       "under PYTHONMALLOC=malloc, where "
		       "Python's objects are among malloc's blocks.";
	is_read = walk.unread_pools <= walk.pools / 50;
	region.count = walk.arenas;
	region.used_bytes = is_read ? walk.used_bytes : FIGURE_ABSENT;
	ledger_builder_add_region(builder, region, g_steal_pointer(&ranges));
	return is_read ? NULL
		       : "How much of its Python heap is in use is not known: part of it is in "
			 "swap, or changed as it was read.";
}

const struct runtime_backend runtime_cpython = {
	.name = "cpython",
	.library = "libpython",
	.landmarks = { "Py_GetVersion", "Py_Version", "_Py_DecRefShared" },
	.version_in_file = version_in_file,
	.add_regions = add_regions,
};
