/* The text of /proc/PID/cgroup, whose names the target's owner may choose. */
#include <glib.h>
#include <stdint.h>

#include "target/cgroup_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* No file can lie under /dev/null, so no limit may be found. */
	static const char mountinfo[] = "31 20 0:2 /box /dev/null rw - cgroup cgroup rw,memory\n"
					"32 20 0:3 / /dev/null rw - cgroup2 cgroup2 rw\n";
	g_autofree char *text = g_strndup((const char *)data, size);
	enum cgroup_version version;
	g_autofree char *path = cgroup_memory_path(text, &version);

	if (path)
		g_assert(path[0] == '/' &&
			 !figure_known(cgroup_limit_bytes(mountinfo, version, path)));
	return 0;
}
