#include "target/cgroup_files.h"

#include <glib.h>
#include <string.h>

/* v1 writes "no limit" as the largest multiple of the page size. */
#define NO_LIMIT_BYTES (INT64_C(1) << 62)

static bool lists_memory(const char *words)
{
	g_auto(GStrv) list = g_strsplit(words, ",", -1);

	return g_strv_contains((const char *const *)list, "memory");
}

char *cgroup_memory_path(const char *membership, enum cgroup_version *version)
{
	g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
	char *unified = NULL;

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) fields = g_strsplit(*line, ":", 3);

		if (g_strv_length(fields) != 3 || fields[2][0] != '/')
			continue;
		if (lists_memory(fields[1])) {
			g_free(unified);
			*version = CGROUP_V1;
			return g_strdup(fields[2]);
		}
		if (!unified && g_str_equal(fields[0], "0"))
			unified = g_strdup(fields[2]);
	}
	*version = CGROUP_V2;
	return unified;
}

static bool mounts_memory(const char *line, enum cgroup_version version)
{
	const char *type = strstr(line, version == CGROUP_V2 ? " - cgroup2 " : " - cgroup ");

	return type && (version == CGROUP_V2 || lists_memory(strrchr(type, ' ') + 1));
}

/* What is left of a path below the root of a mount, or NULL if it lies outside. */
static const char *path_below(const char *path, const char *root)
{
	size_t length = g_str_equal(root, "/") ? 0 : strlen(root);
	const char *rest;

	if (strncmp(path, root, length) != 0)
		return NULL;
	rest = path + length;
	/* A cgroup outside our cgroup namespace is written with "..". */
	if ((*rest && *rest != '/') || strstr(rest, "/../") || g_str_has_suffix(rest, "/.."))
		return NULL;
	return rest;
}

static int64_t tightest_limit(const char *mount_point, const char *below, const char *file_name)
{
	g_autofree char *group = g_strdup(below);
	int64_t tightest = NO_LIMIT_BYTES;

	for (;;) {
		g_autofree char *file = g_build_filename(mount_point, group, file_name, NULL);
		g_autofree char *text = NULL;
		char *last = strrchr(group, '/');
		gint64 limit;

		if (g_file_get_contents(file, &text, NULL, NULL) &&
		    g_ascii_string_to_signed(g_strstrip(text), 10, 0, tightest, &limit, NULL))
			tightest = limit;
		if (!last)
			return tightest;
		*last = '\0';
	}
}

figure cgroup_limit_bytes(const char *mountinfo, enum cgroup_version version, const char *path)
{
	const char *file_name = version == CGROUP_V2 ? "memory.max" : "memory.limit_in_bytes";
	g_auto(GStrv) lines = g_strsplit(mountinfo, "\n", -1);
	int64_t tightest = NO_LIMIT_BYTES;

	for (char **line = lines; *line; line++) {
		g_autofree char *root = NULL, *mount_point = NULL;
		g_auto(GStrv) fields = NULL;
		const char *below;

		if (!mounts_memory(*line, version))
			continue;
		fields = g_strsplit(*line, " ", 6);
		if (g_strv_length(fields) != 6)
			continue;
		root = g_strcompress(fields[3]);
		mount_point = g_strcompress(fields[4]);
		below = path_below(path, root);
		if (below) {
			int64_t limit = tightest_limit(mount_point, below, file_name);

			tightest = MIN(tightest, limit);
		}
	}
	return tightest < NO_LIMIT_BYTES ? tightest : FIGURE_ABSENT;
}
