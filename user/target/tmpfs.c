#include "target/tmpfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* A line is like "26 25 0:24 / /dev/shm rw,relatime - tmpfs tmpfs rw". */
static void read_mounts(struct tmpfs_mounts *mounts)
{
	g_autofree char *text = NULL;

	mounts->devices = g_hash_table_new(NULL, NULL);
	if (!mounts->target || target_read_proc(mounts->target, "mountinfo", &text))
		return;
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *colon = strchr(line, ':');

		if (colon && (strstr(line, " - tmpfs ") || strstr(line, " - devtmpfs ")))
			g_hash_table_add(mounts->devices,
					 GSIZE_TO_POINTER(strtoul(colon + 1, NULL, 10)));
	}
}

bool tmpfs_has_device(struct tmpfs_mounts *mounts, dev_t device)
{
	/* Every file system with no disk has the major number 0. */
	if (major(device))
		return false;
	if (!mounts->devices)
		read_mounts(mounts);
	return g_hash_table_contains(mounts->devices, GSIZE_TO_POINTER(minor(device)));
}

bool tmpfs_holds(struct tmpfs_mounts *mounts, const struct mapping *mapping)
{
	static const char *const prefixes[] = { "/dev/zero", "/memfd:", "/SYSV", "/dev/shm/", "[" };

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
		if (g_str_has_prefix(mapping->path, prefixes[i]))
			return true;
	}
	return tmpfs_has_device(mounts, mapping->device);
}

void tmpfs_mounts_clear(struct tmpfs_mounts *mounts)
{
	g_clear_pointer(&mounts->devices, g_hash_table_unref);
}
