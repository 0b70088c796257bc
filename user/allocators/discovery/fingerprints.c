#include "allocators/discovery/fingerprints.h"

#include <string.h>

enum { FINGERPRINTS_NEEDED = 2 };

static bool has_fingerprint(const struct elf_piece *piece, const char *fingerprint)
{
	char needle[ELF_OVERLAP_BYTES];
	size_t length = 0;

	for (; *fingerprint && length < sizeof(needle); fingerprint++) {
		if (*fingerprint != '~')
			needle[length++] = *fingerprint;
	}
	return memmem(piece->bytes, piece->size, needle, length);
}

static void find_jemalloc_prefix(struct fingerprints *fingerprints, const struct elf_piece *piece)
{
	static const char variable[] = "MALLOC_CONF";
	const char *bytes = (const char *)piece->bytes;
	const char *end = bytes;

	while (!fingerprints->jemalloc_prefix[0] &&
	       (end = memmem(end, bytes + piece->size - end, variable, sizeof(variable)))) {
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

	for (int id = 0; id < FAMILY_COUNT; id++) {
		unsigned *seen = &fingerprints->seen[id];

		for (int i = 0; i < FAMILY_FINGERPRINTS && !fingerprints->found[id]; i++) {
			*seen |= (unsigned)has_fingerprint(piece, families[id].fingerprints[i])
				 << i;
			fingerprints->found[id] = __builtin_popcount(*seen) >= FINGERPRINTS_NEEDED;
		}
	}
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
