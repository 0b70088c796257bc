/* The input is the start of a segment. What follows its header also serves as its pools. */
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = sealed_copy(data, size, size + sizeof(struct format_head));
	size_t skipped = MIN(size, sizeof(struct format_header));
	struct reading_of_page all;
	struct segment *segment;

	g_assert(pwrite(fd, data + skipped, size - skipped, offsetof(struct format_head, pools)) >=
		 0);
	if (segment_adopt(fd, &segment) == 0) {
		read_all(segment, &all);
		clear_reading(&all);
		segment_unref(segment);
	}
	return 0;
}
