#include "allocators/jemalloc/rtree.h"

#include "target/statics.h"

/*
 * jemalloc takes the address width from the processor of the machine that builds it, so both kinds
 * run everywhere. In each of these shapes, all levels have one size.
 */
static const struct rtree_shape shapes[] = {
	{ .address_bits = 48, .page_bits = 12, .levels = 2, .entry_bytes = 8 },
	{ .address_bits = 57, .page_bits = 12, .levels = 3, .entry_bytes = 16 },
	{ .address_bits = 48, .page_bits = 14, .levels = 2, .entry_bytes = 8 },
	{ .address_bits = 48, .page_bits = 16, .levels = 2, .entry_bytes = 8 },
};

enum {
	NODE_ALIGNMENT = 64, /* of records too; a leaf entry keeps flags below it */
	/* Memory from mmap() is high, so the root's first slot in use follows empty ones. */
	EMPTY_BYTES_BEFORE_SLOT = 16 * 8,
	TRIES = 4,
	MAX_EMPTY_LEAVES = 64,
};

static unsigned level_bits(const struct rtree_shape *shape)
{
	return (shape->address_bits - shape->page_bits) / shape->levels;
}

static uint64_t level_slots(const struct rtree_shape *shape)
{
	return 1ULL << level_bits(shape);
}

/* The address of the record that a leaf entry names, or 0. */
static uint64_t entry_record(const struct rtree_shape *shape, const uint64_t *entry)
{
	return entry[0] & ((1ULL << shape->address_bits) - NODE_ALIGNMENT);
}

/* A wide entry packs its class in a way that differs by version, so it is left unknown. */
static unsigned entry_class(const struct rtree_shape *shape, const uint64_t *entry)
{
	return shape->entry_bytes == 8 ? entry[0] >> shape->address_bits : UINT_MAX;
}

static bool read_record(struct memory *memory, const struct rtree_shape *shape,
			const uint64_t *entry, bool afresh, struct rtree_record *record)
{
	uint64_t page_mask = ~((1ULL << shape->page_bits) - 1), limit = 1ULL << shape->address_bits;
	struct {
		uint64_t bits, address, size;
	} head;

	if (!(afresh ? memory_read : memory_peek)(memory, entry_record(shape, entry), &head,
						  sizeof(head)))
		return false;
	*record = (struct rtree_record){
		.at = entry_record(shape, entry),
		.bits = head.bits,
		.address = head.address,
		.start = head.address & page_mask,
		.end = (head.address & page_mask) + (head.size & page_mask),
		.leaf_class = entry_class(shape, entry),
	};
	return record->start && record->start < record->end && record->end <= limit;
}

/*
 * The first word from slot *index on that has a bit of the mask. With none, 0 and the count. It
 * peeks, since the search looks at each node many times over, once for each shape and try.
 */
static uint64_t next_in_node(struct memory *memory, uint64_t node, uint64_t count, uint64_t stride,
			     uint64_t mask, uint64_t *index)
{
	uint64_t words[MIN_PAGE_BYTES / 8], end = node + count * stride,
					    at = node + *index * stride;

	while ((at = memory_next_resident(memory, at, end)) < end) {
		uint64_t bytes = MIN(end, at - at % sizeof(words) + sizeof(words)) - at;
		size_t got = memory_peek(memory, at, words, bytes) ? bytes : 0;

		for (size_t offset = 0; offset + 8 <= got; offset += stride) {
			if (words[offset / 8] & mask) {
				*index = (at + offset - node) / stride;
				return words[offset / 8];
			}
		}
		at += bytes;
	}
	*index = count;
	return 0;
}

/*
 * Takes the node for a child of the root, and follows it down to an extent. If that extent lies
 * where the path says, its address also tells which slot of the root holds the node.
 */
static bool find_root_slot(struct memory *memory, const struct rtree_shape *shape, uint64_t node,
			   uint64_t *slot)
{
	uint64_t slots = level_slots(shape), entry[2] = { UINT64_MAX }, path = 0, index = 0;
	uint64_t record_mask = entry_record(shape, entry);
	unsigned child_bits = shape->address_bits - level_bits(shape);
	struct rtree_record record;

	if (shape->levels == 3) {
		node = next_in_node(memory, node, slots, 8, UINT64_MAX, &path);
		if (!node || node % NODE_ALIGNMENT)
			return false;
	}
	for (int try = 0; try < TRIES; try++, index++) {
		uint64_t key, address;

		entry[0] =
			next_in_node(memory, node, slots, shape->entry_bytes, record_mask, &index);
		if (!entry[0])
			return false;
		/* Most are no addresses at all, which the reader remembers. */
		address = entry_record(shape, entry);
		if (!memory_resident_bytes(memory, address, address + 1) ||
		    !read_record(memory, shape, entry, true, &record))
			continue;

		/* The entry is that of the extent's first page, or of its last. */
		key = path * slots + index;
		for (int last = 0; last < 2; last++) {
			address = last ? record.end - 1 : record.start;
			*slot = address >> child_bits;
			if (address % (1ULL << child_bits) >> shape->page_bits == key)
				return true;
		}
	}
	return false;
}

struct rtree_search {
	struct memory *memory;
	const struct statics *statics;
	GArray *trees;
	uint64_t skip_to;
	uint64_t last_tried; /* a word's address */
	unsigned tried_in_a_row;
};

static void try_word(void *context, uint64_t address, uint64_t word)
{
	struct rtree_search *search = context;
	/* Without retain, the first slots can lead to leaves whose extents were all unmapped. */
	bool follows =
		address == search->last_tried + 8 && search->tried_in_a_row < MAX_EMPTY_LEAVES;
	bool promising = (follows || address >= search->skip_to) && word % NODE_ALIGNMENT == 0 &&
			 word >> 32 && !(word >> 48);

	search->last_tried = promising ? address : 0;
	search->tried_in_a_row = follows ? search->tried_in_a_row + 1 : 0;
	search->skip_to = MAX(search->skip_to, address + 8 + EMPTY_BYTES_BEFORE_SLOT);
	for (size_t i = 0; promising && i < G_N_ELEMENTS(shapes); i++) {
		struct rtree tree = { search->statics->path, &shapes[i], 0 };
		uint64_t slot, root_end;

		if (!find_root_slot(search->memory, tree.shape, word, &slot))
			continue;
		tree.root = address - slot * 8;
		root_end = tree.root + level_slots(tree.shape) * 8;
		/* Past the module's end, the word is only some cache's pointer to a leaf. */
		if (tree.root < search->statics->start ||
		    root_end > statics_exact_end(search->memory, search->statics))
			continue;
		g_array_append_val(search->trees, tree);
		search->skip_to = root_end;
		search->last_tried = 0;
		return;
	}
}

GArray *rtree_find_all(struct memory *memory)
{
	enum { SMALLEST_ROOT_BYTES = 8 << 15 };
	g_autoptr(GArray) list = statics_list(memory);
	struct rtree_search search = { memory,
				       .trees = g_array_new(FALSE, FALSE, sizeof(struct rtree)) };

	for (size_t i = 0; i < list->len; i++) {
		search.statics = &g_array_index(list, struct statics, i);
		if (search.statics->end - search.statics->start >= SMALLEST_ROOT_BYTES)
			statics_visit(memory, search.statics->start, search.statics->end, try_word,
				      &search);
	}
	return search.trees;
}

void rtree_start(struct rtree_cursor *cursor, struct memory *memory, const struct rtree *tree)
{
	*cursor = (struct rtree_cursor){ .memory = memory, .tree = *tree };
	memory_forget(memory);
}

/* Goes one level down towards cursor->at, which it advances over empty slots. */
static uint64_t descend(struct rtree_cursor *cursor, uint64_t node, unsigned shift)
{
	uint64_t slots = level_slots(cursor->tree.shape), from = (cursor->at >> shift) % slots;
	uint64_t index = from, child;

	memory_end_peeks(cursor->memory);
	child = next_in_node(cursor->memory, node, slots, 8, UINT64_MAX, &index);
	if (index != from) {
		cursor->at = ((cursor->at >> shift) + index - from) << shift;
		cursor->cut_off |= memory_count(cursor->memory, node + from * 8, node + index * 8,
						PAGES_SWAPPED) > 0;
	}
	if (child % NODE_ALIGNMENT) {
		cursor->cut_off = true;
		cursor->at = UINT64_MAX;
		return 0;
	}
	return child;
}

static bool seek_leaf(struct rtree_cursor *cursor)
{
	const struct rtree_shape *shape = cursor->tree.shape;
	uint64_t leaf_bytes = level_slots(shape) * shape->entry_bytes;

	while (!(cursor->at >> shape->address_bits) && !memory_check(cursor->memory)) {
		uint64_t node = cursor->tree.root;
		unsigned shift = shape->address_bits;

		for (unsigned level = 1; node && level < shape->levels; level++) {
			shift -= level_bits(shape);
			node = descend(cursor, node, shift);
		}
		if (!node)
			continue;
		cursor->leaf = node;
		cursor->leaf_end = ((cursor->at >> shift) + 1) << shift;
		cursor->error_bytes +=
			memory_count(cursor->memory, node, node + leaf_bytes, PAGES_SWAPPED) /
				shape->entry_bytes
			<< shape->page_bits;
		return true;
	}
	return false;
}

static uint64_t entry_address(const struct rtree_cursor *cursor)
{
	const struct rtree_shape *shape = cursor->tree.shape;

	return cursor->leaf +
	       (cursor->at >> shape->page_bits) % level_slots(shape) * shape->entry_bytes;
}

/* The entry of cursor->at, or NULL if it moved that past a part of the leaf that is not there. */
static const uint64_t *read_entry(struct rtree_cursor *cursor, bool afresh)
{
	const struct rtree_shape *shape = cursor->tree.shape;
	uint64_t entry = entry_address(cursor), page = entry - entry % sizeof(cursor->copy);
	uint64_t leaf_end = cursor->leaf + level_slots(shape) * shape->entry_bytes, next;

	if (afresh || cursor->copy_start != page)
		cursor->copy_start =
			memory_read(cursor->memory, page, cursor->copy, MIN_PAGE_BYTES) ? page : 0;
	if (cursor->copy_start)
		return &cursor->copy[(entry - page) / 8];

	next = memory_next_resident(cursor->memory, page + MIN_PAGE_BYTES, leaf_end);
	cursor->at += (next - entry) / shape->entry_bytes << shape->page_bits;
	return NULL;
}

/* A torn extent spans from its first entry to its last. */
static void skip_torn(struct rtree_cursor *cursor, uint64_t record)
{
	uint64_t page_bytes = 1ULL << cursor->tree.shape->page_bits;

	cursor->error_bytes +=
		record == cursor->torn_record ? cursor->at - cursor->torn_at : page_bytes;
	cursor->torn_record = record;
	cursor->torn_at = cursor->at;
	cursor->at += page_bytes;
}

bool rtree_next(struct rtree_cursor *cursor, struct rtree_record *record)
{
	const struct rtree_shape *shape = cursor->tree.shape;
	bool follows_extent = true;
	int tries = 0;

	while (cursor->at < cursor->leaf_end || seek_leaf(cursor)) {
		const uint64_t *entry = read_entry(cursor, tries > 0);
		uint64_t address = entry ? entry_record(shape, entry) : 0;

		if (address && read_record(cursor->memory, shape, entry, tries > 0, record) &&
		    record->start <= cursor->at && cursor->at < record->end) {
			cursor->at = record->end;
			return true;
		}

		/* Extents mostly touch, so an empty entry after one may only be out of date. */
		if (entry && ++tries < (address ? TRIES : follows_extent ? 2 : 0))
			continue;
		if (address)
			skip_torn(cursor, address);
		else if (entry)
			cursor->at += 1ULL << shape->page_bits;
		follows_extent = false;
		tries = 0;
	}
	return false;
}
