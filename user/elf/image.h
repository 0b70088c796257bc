/*
 * image: the loaded parts of an ELF file, by their link-time addresses.
 *
 * The file is untrusted, and may shrink while it is read, so it is never mapped. One thread uses an
 * image at a time.
 */
#ifndef ACCOUNTD_ELF_IMAGE_H
#define ACCOUNTD_ELF_IMAGE_H

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

struct image {
	int fd; /* borrowed */
	Elf *elf;
	GElf_Ehdr header;
	GArray *segments; /* GElf_Phdr: the loaded ones, cut to the file's size */
};

/* Returns 0, or -ENOEXEC if the file is not an ELF program or library. */
int image_open(struct image *image, int fd);
void image_close(struct image *image);

/* The executable segment that holds an address, or NULL. */
const GElf_Phdr *image_code_segment(const struct image *image, uint64_t address);

/* Returns how many bytes of code it could read. */
size_t image_read_code(const struct image *image, uint64_t address, void *buffer, size_t bytes);

/* Pieces overlap by this much, so that anything shorter lies whole in one. */
enum { IMAGE_OVERLAP_BYTES = 64 };

struct image_piece {
	const GElf_Phdr *segment;
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

/* Visits, piece by piece, the segments that have none of these PF_ flags. */
void image_scan(const struct image *image, unsigned without_flags,
		void (*visit)(void *context, const struct image_piece *piece), void *context);

#endif
