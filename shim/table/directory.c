#include "table/directory.h"

#include <sys/mman.h>

#include "table/table.h"

struct directory directory;

void directory_start(void)
{
	uintptr_t start = round_up((uintptr_t)&directory, KERNEL_MAX_PAGE_BYTES);
	uintptr_t wiped_end = round_up((uintptr_t)directory.second_margin, KERNEL_MAX_PAGE_BYTES);
	uintptr_t end = (uintptr_t)(&directory + 1) & -(uintptr_t)KERNEL_MAX_PAGE_BYTES;

	kernel_advise((void *)start, end - start, MADV_NOHUGEPAGE);
	kernel_advise((void *)start, wiped_end - start, MADV_WIPEONFORK);
	kernel_list_own(&directory, sizeof(directory));
}

static uint64_t tag_of(const struct layout_leaf *leaf)
{
	return directory_tag((uintptr_t)load_relaxed(&leaf->number) * LAYOUT_LEAF_SPAN,
			     load_relaxed(&leaf->noted));
}

bool directory_lists(const struct layout_leaf *leaf)
{
	return directory_find(tag_of(leaf), &(uintptr_t){ 0 });
}

void directory_list(const struct layout_leaf *leaf)
{
	uint64_t tag = tag_of(leaf);
	uintptr_t *entry = &directory.bases[tag % DIRECTORY_ENTRIES];
	uintptr_t base = leaf_base(leaf), found = load_relaxed(entry);

	if (base && (found == base || (!found && change(entry, 0, base))))
		store_release(&directory.tags[tag % DIRECTORY_ENTRIES], tag);
}

void directory_remove(const struct layout_leaf *leaf)
{
	uint64_t tag = tag_of(leaf);

	(void)change(&directory.tags[tag % DIRECTORY_ENTRIES], tag, 0);
}
