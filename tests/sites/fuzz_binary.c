/* An executable that a target chose, through the symboliser. */
#include <sys/mman.h>
#include <unistd.h>

#include "elf/binary.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("binary", 0);
	bool written = write(fd, data, size) == (ssize_t)size;
	struct binary *binary = binary_adopt(fd, "/nonexistent/binary");
	struct target *target = target_of_descendant(getpid());

	/* The seed's code lies here. */
	for (uint64_t offset = 0xe8; written && binary && offset < 0x140; offset += 4) {
		const GArray *frames =
			binary_frames(binary, target, binary_address_of(binary, offset));

		g_free(site_title(&(struct site){ .frames = (GArray *)frames }));
	}
	binary_unref(binary);
	target_unref(target);
	return 0;
}
