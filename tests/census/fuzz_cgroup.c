/* The text of /proc/PID/cgroup, whose names the target's owner may choose, and of memory.stat. */
#include <glib.h>
#include <stdint.h>
#include <string.h>

#include "target/cgroup_charge.h"
#include "target/cgroup_names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char mountinfo[] = "31 20 0:2 /box /dev/null rw - cgroup cgroup rw,memory\n"
					"32 20 0:3 / /dev/null rw - cgroup2 cgroup2 rw\n";
	g_autofree char *text = g_strndup((const char *)data, size);
	enum cgroup_version version;
	g_autofree char *path = cgroup_memory_path(text, &version);
	g_autofree char *folder = path ? cgroup_locate(mountinfo, version, path) : NULL;
	struct charge charge;
	int64_t sum = 0;

	g_assert(!path || path[0] == '/');
	g_assert(!folder || (g_str_has_prefix(folder, "/dev/null") && !strstr(folder, "/../")));
	cgroup_labels_of(path);
	cgroup_answers_to(text, "a");

	charge_clear(&charge);
	charge.charged_bytes = 1 << 30;
	cgroup_split_charge(text, size % 2 ? CGROUP_V1 : CGROUP_V2, &charge);
	for (int row = 0; row < CHARGE_ROWS; row++) {
		g_assert(row == CHARGE_UNATTRIBUTED || figure_or_zero(charge.rows[row]) >= 0);
		sum += figure_or_zero(charge.rows[row]);
	}
	g_assert(sum == charge.charged_bytes);
	return 0;
}
