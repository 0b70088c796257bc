#include "allocators/discovery/fingerprints.h"

#include <string.h>

/* Returns the first string, from an offset on, that ends with a fingerprint; '$' stands for the
 * NUL. */
static const char *find_string(const struct elf_piece *piece, size_t offset,
			       const char *fingerprint)
{
	char needle[ELF_OVERLAP_BYTES];
	size_t length = g_strlcpy(needle, fingerprint, sizeof(needle));

	needle[length - 1] = '\0';
	return memmem(piece->bytes + offset, piece->size - offset, needle, length);
}

static void find_jemalloc_prefix(struct fingerprints *fingerprints, const struct elf_piece *piece)
{
	const char *bytes = (const char *)piece->bytes;
	const char *end = bytes;

	while (!fingerprints->jemalloc_prefix[0] &&
	       (end = find_string(piece, end - bytes, "MALLOC_CONF$"))) {
		const char *start = end;

		while (start > bytes && (g_ascii_isupper(start[-1]) || start[-1] == '_'))
			start--;
		if (start > bytes &&
		    end - start < (ptrdiff_t)sizeof(fingerprints->jemalloc_prefix)) {
			for (int i = 0; i < end - start; i++)
				fingerprints->jemalloc_prefix[i] = g_ascii_tolower(start[i]);
		}
		end++;
	}
}

static void search_piece(void *context, const struct elf_piece *piece)
{
	struct fingerprints *fingerprints = context;

	for (int id = 0; id < FAMILY_COUNT; id++)
		fingerprints->found[id] =
			fingerprints->found[id] || find_string(piece, 0, families[id].fingerprint);
	find_jemalloc_prefix(fingerprints, piece);
}

/* A linker either puts constants among the code, or gives them a read-only segment. */
static bool separates_constants(const struct elf_file *file)
{
	for (guint i = 0; i < file->segments->len; i++) {
		if (!(g_array_index(file->segments, GElf_Phdr, i).p_flags & (PF_W | PF_X)))
			return true;
	}
	return false;
}

struct fingerprints fingerprints_find(const struct elf_file *file)
{
	struct fingerprints fingerprints = { 0 };

	elf_file_scan(file, separates_constants(file) ? PF_W | PF_X : PF_W, search_piece,
		      &fingerprints);
	return fingerprints;
}
