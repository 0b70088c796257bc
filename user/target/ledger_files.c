/* Lists a ledger's mapped files, libraries and shared memory, with one entry for each series. */
#include <string.h>

#include "base/name_groups.h"
#include "base/text.h"
#include "target/ledger_parts.h"
#include "target/tmpfs.h"

/* With less shared memory than this in RSS, the mounts are not worth reading. */
enum { NOTABLE_SHARED_BYTES = 1 << 20 };

/* Neighbouring mappings of one file. */
struct mapped_file {
	struct series_member member;
	enum ledger_region_kind kind;
	int64_t count, bytes, mapped_bytes;
};

/* A library's mappings follow one another in the file, and the first is at its start. */
static size_t count_neighbours(const GArray *maps, size_t first)
{
	const struct mapping *mapping = &g_array_index(maps, struct mapping, first);
	size_t count = 1;

	while (first + count < maps->len && mapping[count].inode == mapping->inode &&
	       mapping[count].device == mapping->device &&
	       (mapping[count].offset || mapping[count].writable > mapping->writable))
		count++;
	return count;
}

static struct mapped_file measure_file(struct memory *memory, const struct mapping *first,
				       size_t count, struct tmpfs_mounts *mounts)
{
	struct mapped_file file = { .member.name = first->path, .count = (int64_t)count };
	bool has_code = false;

	for (const struct mapping *mapping = first; mapping < first + count; mapping++) {
		has_code |= mapping->executable && !mapping->shared;
		file.mapped_bytes += (int64_t)(mapping->end - mapping->start);
		file.bytes += memory_count(memory, mapping->start, mapping->end, PAGES_BACKED);
		if (!mapping->shared && mapping->writable)
			file.bytes +=
				memory_count(memory, mapping->start, mapping->end, PAGES_ANONYMOUS);
	}
	if (has_code) {
		file.kind = LEDGER_LIBRARY;
		file.count = !first->offset; /* Node maps a part of its own code again */
		file.member.size = file.mapped_bytes;
	} else {
		file.kind = tmpfs_holds(mounts, first) ? LEDGER_SHARED : LEDGER_FILE;
	}
	/* These are the kernel's own names for what no file holds. */
	if (first->shared && g_str_equal(first->path, "/dev/zero"))
		file.member.name = "anonymous shared memory";
	else if (g_str_has_prefix(first->path, "/SYSV"))
		file.member.name = "System V shared memory";
	else if (g_str_has_prefix(first->path, "/memfd:"))
		file.member.name++;
	return file;
}

static int by_group(const void *left, const void *right)
{
	const struct mapped_file *a = left, *b = right;

	return a->kind != b->kind ? (int)a->kind - (int)b->kind
				  : strcmp(a->member.group, b->member.group);
}

static void add_groups(GArray *files, GArray *regions)
{
	GStringChunk *patterns = name_groups_find(files);
	struct ledger_region *region = NULL;

	g_array_sort(files, by_group);
	for (size_t i = 0; i < files->len; i++) {
		const struct mapped_file *file = &g_array_index(files, struct mapped_file, i);

		if (!region || by_group(file - 1, file)) {
			struct ledger_region fresh = ledger_region_new("", file->kind);

			text_copy(fresh.name, sizeof(fresh.name), file->member.group, -1);
			fresh.count = fresh.mapped_bytes = 0;
			g_array_append_val(regions, fresh);
			region = &g_array_index(regions, struct ledger_region, regions->len - 1);
		}
		region->count += file->count;
		region->bytes += file->bytes;
		region->mapped_bytes += file->mapped_bytes;
	}
	g_string_chunk_free(patterns);
	g_array_sort(regions, ledger_compare_regions);
}

void ledger_add_files(struct ledger_builder *builder, const struct rollup *rollup)
{
	const GArray *maps = memory_maps(builder->memory);
	g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct mapped_file));
	struct tmpfs_mounts mounts = { 0 };

	if (builder->ledger->shmem_bytes >= NOTABLE_SHARED_BYTES)
		mounts.target = rollup->target;
	for (size_t i = 0, count; i < maps->len; i += count) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);
		struct mapped_file file;

		count = 1;
		/* A System V segment has its id for an inode, which may be 0. Hugetlbfs is not RSS.
		 */
		if ((!mapping->inode && !mapping->shared) ||
		    g_str_equal(mapping->path, "/anon_hugepage") ||
		    address_ranges_contain(builder->own, mapping->start))
			continue;
		count = count_neighbours(maps, i);
		file = measure_file(builder->memory, mapping, count, &mounts);
		g_array_append_val(files, file);
	}
	tmpfs_mounts_clear(&mounts);
	add_groups(files, builder->ledger->files);
}
