/*
 * An object begins with its count of references and its type. Up to two headers of two words come
 * before it in its block, and the type's flags say which:
 *
 *   [managed dict and weak references]  [the collector's links]  [references][type] ...
 */
#include "base/text.h"
#include "runtimes/cpython/cpython.h"

enum {
	OBJECT_TYPE = 8,
	TYPE_NAME = 24,
	TYPE_FLAGS = 168,

	FLAG_MANAGED_WEAKREF = 1 << 3, /* since 3.12 */
	FLAG_MANAGED_DICT = 1 << 4,    /* since 3.11 */
	FLAG_READY = 1 << 12,
	FLAG_COLLECTED = 1 << 14,

	MOST_METATYPES = 4,
	MOST_TYPES = 16384,
};

static const uint64_t FLAG_METATYPE = 1U << 31;

struct cpython_type {
	unsigned header_words;
	char name[128];
};

struct cpython_types {
	struct memory *memory;
	int minor_version;
	GHashTable *known; /* by address; NULL for one that is no type */
};

struct cpython_types *cpython_types_new(const struct runtime_instance *instance)
{
	struct cpython_types types = { instance->memory, cpython_minor_version(instance),
				       g_hash_table_new_full(NULL, NULL, NULL, g_free) };

	return g_memdup2(&types, sizeof(types));
}

void cpython_types_free(struct cpython_types *types)
{
	g_hash_table_unref(types->known);
	g_free(types);
}

/* A type's type is a metatype, and a few such steps lead to `type`, which is its own. */
static bool is_type(struct memory *memory, uint64_t address)
{
	for (int step = 0; step < MOST_METATYPES; step++) {
		uint64_t metatype = memory_word(memory, address + OBJECT_TYPE);
		char name[8];

		if (!metatype || !(memory_word(memory, metatype + TYPE_FLAGS) & FLAG_METATYPE))
			return false;
		if (metatype == address)
			return memory_read_string(memory, memory_word(memory, address + TYPE_NAME),
						  name, sizeof(name)) &&
			       g_str_equal(name, "type");
		address = metatype;
	}
	return false;
}

static struct cpython_type *read_type(const struct cpython_types *types, uint64_t address)
{
	struct memory *memory = types->memory;
	uint64_t managed = (types->minor_version >= 11 ? FLAG_MANAGED_DICT : 0) |
			   (types->minor_version >= 12 ? FLAG_MANAGED_WEAKREF : 0);
	uint64_t flags = is_type(memory, address) ? memory_word(memory, address + TYPE_FLAGS) : 0;
	struct cpython_type type = { (flags & FLAG_COLLECTED ? 2 : 0) + (flags & managed ? 2 : 0),
				     "" };
	char name[sizeof(type.name)];

	if (!(flags & FLAG_READY) ||
	    !memory_read_string(memory, memory_word(memory, address + TYPE_NAME), name,
				sizeof(name)) ||
	    !name[0])
		return NULL;
	text_copy(type.name, sizeof(type.name), name, -1);
	return g_memdup2(&type, sizeof(type));
}

/* A freed block has 0 or a pointer in this place. Since 3.14, the top 16 bits hold flags. */
static bool is_reference_count(uint64_t word)
{
	return (uint32_t)word && !(word >> 32 & 0xffff);
}

const char *cpython_types_name(struct cpython_types *types,
			       const uint64_t words[CPYTHON_HEAD_WORDS])
{
	for (unsigned at = 0; at < CPYTHON_HEAD_WORDS; at += 2) {
		uint64_t address = words[at + 1];
		struct cpython_type *type = NULL;

		if (!is_reference_count(words[at]) || address % 8 || address < MIN_PAGE_BYTES)
			continue;
		if (!g_hash_table_lookup_extended(types->known, GSIZE_TO_POINTER(address), NULL,
						  (void **)&type) &&
		    g_hash_table_size(types->known) < MOST_TYPES)
			g_hash_table_insert(types->known, GSIZE_TO_POINTER(address),
					    type = read_type(types, address));
		if (type && type->header_words == at)
			return type->name;
	}
	return NULL;
}
