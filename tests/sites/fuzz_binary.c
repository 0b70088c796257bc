/* An executable that a target chose, through the symboliser. */
#include <sys/mman.h>
#include <unistd.h>

#include "elf/debuginfo.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("binary", 0);
	bool written = write(fd, data, size) == (ssize_t)size;
	struct elf_file *file = elf_file_open(fd, "/nonexistent/binary");
	struct target *target = target_of_descendant(getpid());
	struct debuginfo *binary = file ? debuginfo_analysis.run(file, target) : NULL;

	/* The seed's code lies here. */
	for (uint64_t offset = 0xe8; written && binary && offset < 0x140; offset += 4) {
		const GArray *frames =
			debuginfo_frames(binary, target, debuginfo_address_of(binary, offset));

		g_free(site_title(&(struct site){ .frames = (GArray *)frames }));
	}
	debuginfo_unref(binary);
	target_unref(target);
	return 0;
}
