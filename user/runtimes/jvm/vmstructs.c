#include <string.h>

#include "runtimes/jvm/jvm.h"

enum { MOST_ENTRIES = 4096, MOST_ENTRY_WORDS = 16, NAME_BYTES = 96 };

GHashTable *vmstructs_read(const struct runtime_instance *instance)
{
	GHashTable *fields = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct memory *memory = instance->memory;
	uint64_t at = memory_word(memory, instance->landmarks[VM_TABLE]);
	uint64_t layout[VM_ADDRESS + 1], entry[MOST_ENTRY_WORDS] = { 0 }; /* in words */

	for (size_t i = VM_STRIDE; i <= VM_ADDRESS; i++) {
		layout[i] = memory_word(memory, instance->landmarks[i]) / 8;
		if (layout[i] >= MOST_ENTRY_WORDS)
			return fields;
	}
	for (size_t i = 0; i < MOST_ENTRIES; i++, at += layout[VM_STRIDE] * 8) {
		char type[NAME_BYTES], field[NAME_BYTES];
		bool is_static;

		if (!memory_read_mapped(memory, at, entry, layout[VM_STRIDE] * 8) ||
		    !entry[layout[VM_TYPE_NAME]])
			break;
		is_static = (uint32_t)entry[layout[VM_IS_STATIC]];
		if (memory_read_string(memory, entry[layout[VM_TYPE_NAME]], type, sizeof(type)) &&
		    memory_read_string(memory, entry[layout[VM_FIELD_NAME]], field, sizeof(field)))
			g_hash_table_insert(
				fields, g_strconcat(type, "::", field, NULL),
				GSIZE_TO_POINTER(
					entry[layout[is_static ? VM_ADDRESS : VM_OFFSET]]));
	}
	return fields;
}

static bool find_field(GHashTable *fields, const char *step, void **place)
{
	g_auto(GStrv) names = g_strsplit(step, "|", -1);

	for (char **name = names; *name; name++) {
		if (g_hash_table_lookup_extended(fields, *name, NULL, place))
			return true;
	}
	return false;
}

uint64_t vmstructs_follow(GHashTable *fields, struct memory *memory, uint64_t object,
			  const char *path)
{
	g_auto(GStrv) steps = g_strsplit(path, " ", -1);

	for (char **step = steps; *step; step++) {
		void *place;

		if (!find_field(fields, *step, &place) ||
		    !(object = memory_word(memory, object + GPOINTER_TO_SIZE(place))))
			return 0;
	}
	return object;
}
