#include "target/statics.h"

#include <elf.h>
#include <string.h>

GArray *statics_list(const struct memory *memory)
{
	const GArray *maps = memory_maps(memory);
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct statics));
	ino_t module = 0;
	uint64_t header = 0;

	for (size_t i = 0; i < maps->len; i++) {
		const struct mapping *data = &g_array_index(maps, struct mapping, i);

		if (data->inode && (data->inode != module || !data->offset))
			header = data->offset ? 0 : data->start;

		struct statics statics = { data->path, header, data->start, data->end, data->end };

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

uint64_t statics_exact_end(struct memory *memory, const struct statics *statics)
{
	enum { MAX_SEGMENTS = 32 };
	Elf64_Phdr segments[MAX_SEGMENTS];
	uint64_t low = UINT64_MAX, high = 0;
	Elf64_Ehdr file;

	if (!statics->header || !memory_read_mapped(memory, statics->header, &file, sizeof(file)) ||
	    memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phnum > MAX_SEGMENTS ||
	    !memory_read_mapped(memory, statics->header + file.e_phoff, segments,
				file.e_phnum * sizeof(*segments)))
		return statics->end;
	for (unsigned i = 0; i < file.e_phnum; i++) {
		if (segments[i].p_type != PT_LOAD)
			continue;
		low = MIN(low, segments[i].p_vaddr - segments[i].p_offset);
		high = MAX(high, segments[i].p_vaddr + segments[i].p_memsz);
	}

	uint64_t end = statics->header + (high - low);

	return end > statics->start ? MIN(end, statics->end) : statics->end;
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
