#include "allocators/discovery/fingerprints.h"

#include <string.h>

/* Returns the first string, from an offset on, that ends with a mark; '$' stands for the NUL. */
static const char *find_mark(const struct image_piece *piece, size_t offset, const char *mark)
{
	char needle[IMAGE_OVERLAP_BYTES];
	size_t length = g_strlcpy(needle, mark, sizeof(needle));

	needle[length - 1] = '\0';
	return memmem(piece->bytes + offset, piece->size - offset, needle, length);
}

static void find_jemalloc_prefix(struct marks *marks, const struct image_piece *piece)
{
	const char *bytes = (const char *)piece->bytes;
	const char *end = bytes;

	while (!marks->jemalloc_prefix[0] &&
	       (end = find_mark(piece, end - bytes, "MALLOC_CONF$"))) {
		const char *start = end;

		while (start > bytes && (g_ascii_isupper(start[-1]) || start[-1] == '_'))
			start--;
		if (start > bytes && end - start < (ptrdiff_t)sizeof(marks->jemalloc_prefix)) {
			for (int i = 0; i < end - start; i++)
				marks->jemalloc_prefix[i] = g_ascii_tolower(start[i]);
		}
		end++;
	}
}

static void search_piece(void *context, const struct image_piece *piece)
{
	struct marks *marks = context;

	for (int id = 0; id < FAMILY_COUNT; id++)
		marks->found[id] = marks->found[id] || find_mark(piece, 0, families[id].mark);
	find_jemalloc_prefix(marks, piece);
}

/* A linker either puts constants among the code, or gives them a read-only segment. */
static bool separates_constants(const struct image *image)
{
	for (guint i = 0; i < image->segments->len; i++) {
		if (!(g_array_index(image->segments, GElf_Phdr, i).p_flags & (PF_W | PF_X)))
			return true;
	}
	return false;
}

struct marks marks_find(const struct image *image)
{
	struct marks marks = { 0 };

	image_scan(image, separates_constants(image) ? PF_W | PF_X : PF_W, search_piece, &marks);
	return marks;
}
