/*
 * Metaspace is two lists of nodes, one for classes and one for their other data, and each node is a
 * reserved run of addresses. HotSpot does not export the lists, so they are told by their content:
 *
 *   before JDK 16   static -> list [first node ...]
 *   since           static -> context [name][list] -> [vptr][name][first node ...]
 *   node            [next] ... [base][bytes] ... [base][the end, or the size in words] ...
 */
#include "runtimes/jvm/jvm.h"
#include "target/statics.h"

enum { NODE_WORDS = 24, NODE_GRANULE_BYTES = 4096, MOST_NODES = 65536, LISTS = 2 };

struct metaspace_search {
	struct memory *memory;
	bool has_contexts;
	GArray *ranges;
	unsigned lists, nodes;
};

static bool read_node(struct memory *memory, uint64_t node, struct address_range *range)
{
	uint64_t words[NODE_WORDS];

	if (node % 16 || !memory_peek(memory, node, words, sizeof(words)))
		return false;
	for (size_t i = 1; i <= 2; i++) {
		uint64_t base = words[i], bytes = words[i + 1];

		if (!base || !bytes || (base | bytes) % NODE_GRANULE_BYTES || (base | bytes) >> 56)
			continue;
		*range = (struct address_range){ base, base + bytes };
		for (size_t n = i + 2; n + 1 < NODE_WORDS; n++) {
			if (words[n] == base &&
			    (words[n + 1] == range->end || words[n + 1] == bytes / 8))
				return true;
		}
	}
	return false;
}

static uint64_t first_node(const struct metaspace_search *search, uint64_t root)
{
	struct memory *memory = search->memory;
	uint64_t words[2];
	char name[32];

	if (!memory_peek(memory, root, words, sizeof(words)))
		return 0;
	/* The second word of an old list is its current node, which is also the first. */
	if (!search->has_contexts)
		return words[0] == words[1] ? words[0] : 0;
	if (!runtime_points_to_data(memory, words[1]) ||
	    memory_word(memory, words[1] + 8) != words[0] ||
	    !memory_read_string(memory, words[0], name, sizeof(name)) ||
	    !g_str_has_suffix(name, "class-space"))
		return 0;
	return memory_word(memory, words[1] + 16);
}

static void try_word(void *context, uint64_t address, uint64_t word)
{
	struct metaspace_search *search = context;
	struct address_range range;
	unsigned before = search->nodes;

	(void)address;
	if (search->lists == LISTS || word % 16 || !runtime_points_to_data(search->memory, word))
		return;
	for (uint64_t node = first_node(search, word);
	     search->nodes < MOST_NODES && search->ranges->len < MOST_NODES &&
	     read_node(search->memory, node, &range);
	     node = memory_word(search->memory, node), search->nodes++)
		runtime_add_committed(search->memory, range.start, range.end, search->ranges);
	search->lists += search->nodes > before;
}

GArray *metaspace_find(const struct runtime_instance *instance)
{
	struct metaspace_search search = { .memory = instance->memory,
					   .has_contexts = g_ascii_strtoll(instance->version, NULL,
									   10) >= 16,
					   .ranges = address_ranges_new() };

	statics_visit(instance->memory, instance->bss_start, instance->data_end, try_word, &search);
	return search.ranges;
}
