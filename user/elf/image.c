#include "elf/image.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 256 * 1024, MAX_SEGMENTS = 64 };

static void read_segments(struct image *image, uint64_t file_bytes)
{
	GElf_Phdr segment;

	image->segments = g_array_new(false, false, sizeof(segment));
	for (int i = 0; i < MAX_SEGMENTS && gelf_getphdr(image->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || segment.p_offset >= file_bytes)
			continue;
		segment.p_filesz = MIN(segment.p_filesz, file_bytes - segment.p_offset);
		g_array_append_val(image->segments, segment);
	}
}

int image_open(struct image *image, int fd)
{
	struct stat status;

	elf_version(EV_CURRENT);
	*image = (struct image){ .fd = fd, .elf = elf_begin(fd, ELF_C_READ, NULL) };
	if (fstat(fd, &status) || !gelf_getehdr(image->elf, &image->header)) {
		elf_end(image->elf);
		return -ENOEXEC;
	}
	read_segments(image, status.st_size);
	return 0;
}

void image_close(struct image *image)
{
	g_array_unref(image->segments);
	elf_end(image->elf);
}

const GElf_Phdr *image_code_segment(const struct image *image, uint64_t address)
{
	for (guint i = 0; i < image->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(image->segments, GElf_Phdr, i);

		if (segment->p_flags & PF_X && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

static size_t read_segment(const struct image *image, const GElf_Phdr *segment, uint64_t skipped,
			   void *buffer, size_t bytes)
{
	ssize_t got = pread(image->fd, buffer, MIN(bytes, segment->p_filesz - skipped),
			    segment->p_offset + skipped);

	return MAX(got, 0);
}

size_t image_read_code(const struct image *image, uint64_t address, void *buffer, size_t bytes)
{
	const GElf_Phdr *segment = image_code_segment(image, address);

	return segment ? read_segment(image, segment, address - segment->p_vaddr, buffer, bytes)
		       : 0;
}

void image_scan(const struct image *image, unsigned without_flags,
		void (*visit)(void *context, const struct image_piece *piece), void *context)
{
	uint8_t *buffer = g_malloc(PIECE_BYTES + IMAGE_OVERLAP_BYTES);

	for (guint i = 0; i < image->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(image->segments, GElf_Phdr, i);

		if (segment->p_flags & without_flags)
			continue;
		for (uint64_t skipped = 0; skipped < segment->p_filesz; skipped += PIECE_BYTES) {
			struct image_piece piece = { segment, segment->p_vaddr + skipped, buffer,
						     0 };

			piece.size = read_segment(image, segment, skipped, buffer,
						  PIECE_BYTES + IMAGE_OVERLAP_BYTES);
			visit(context, &piece);
		}
	}
	g_free(buffer);
}
