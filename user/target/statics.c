#include "target/statics.h"

GArray *statics_list(const struct memory *memory)
{
	const GArray *maps = memory_maps(memory);
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct statics));
	ino_t module = 0;

	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *data = &g_array_index(maps, struct mapping, i);
		struct statics statics = { data->path, data->start, data->end, data->end };

		/* A module, unlike a mapped data file, has a read-only part before its data. */
		if (data->inode && !data->writable)
			module = data->inode;
		if (!data->inode || data->inode != module || !data->writable || data->shared)
			continue;
		if (i + 1 < maps->len && data[1].start == data->end &&
		    mapping_is_anonymous(&data[1]))
			statics.end = data[1].end;
		g_array_append_val(list, statics);
	}
	return list;
}

void statics_visit(struct memory *memory, uint64_t start, uint64_t end,
		   void (*visit)(void *context, uint64_t address, uint64_t word), void *context)
{
	uint64_t words[4096];

	while ((start = memory_next_resident(memory, start, end)) < end) {
		size_t got =
			memory_read_some(memory, start, words, MIN(sizeof(words), end - start));

		for (size_t i = 0; i < got / sizeof(words[0]); i++) {
			if (words[i])
				visit(context, start + i * sizeof(words[0]), words[i]);
		}
		start += MAX(got, MIN_PAGE_BYTES);
	}
}
