/* A file that a target maps: its strings, its symbols, and the code under its entry points. */
#include <sys/mman.h>
#include <unistd.h>

#include "allocators/discovery/points.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct target *self;
	int fd = memfd_create("file", MFD_CLOEXEC);

	if (!self)
		self = target_of_descendant(getpid());
	g_assert(write(fd, data, size) == (ssize_t)size);

	struct elf_file *file = elf_file_open(dup(fd), "/nonexistent/file");
	struct module *module = file ? module_analysis.run(file, self) : NULL;

	for (guint i = 0; module && i < module->implementations->len; i++) {
		const GArray *points = points_get(
			&g_array_index(module->implementations, struct implementation, i), fd);

		for (guint j = 0; j < points->len; j++)
			g_assert(g_array_index(points, struct point, j).offset < size);
	}
	if (module)
		module_unref(module);
	close(fd);
	return 0;
}
