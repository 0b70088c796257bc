#include "target/cgroup_files.h"

#include <dirent.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* v1 writes "no limit" as the largest multiple of the page size. */
#define NO_LIMIT_BYTES (INT64_C(1) << 62)

enum { MAX_DEPTH = 64, MAX_CGROUPS = 100 * 1000 };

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

char *cgroup_locate(const char *mountinfo, enum cgroup_version version, const char *path)
{
	g_auto(GStrv) lines = g_strsplit(mountinfo, "\n", -1);
	size_t shortest_root = SIZE_MAX;
	char *folder = NULL;

	for (char **line = lines; *line; line++) {
		if (!mounts_memory(*line, version))
			continue;

		g_auto(GStrv) fields = g_strsplit(*line, " ", 6);

		if (g_strv_length(fields) != 6)
			continue;

		g_autofree char *root = g_strcompress(fields[3]);
		g_autofree char *mount_point = g_strcompress(fields[4]);
		const char *below = path_below(path, root);

		if (below && strlen(root) < shortest_root) {
			shortest_root = strlen(root);
			g_free(folder);
			folder = g_strconcat(mount_point, g_str_equal(below, "/") ? "" : below,
					     NULL);
		}
	}
	return folder;
}

char *cgroup_read_text(const char *folder, const char *name)
{
	g_autofree char *file = g_strconcat(folder, "/", name, NULL);
	char *text = NULL;

	g_file_get_contents(file, &text, NULL, NULL);
	return text;
}

static figure parse_number(const char *text)
{
	gint64 number = text && g_ascii_isdigit(*text) ? g_ascii_strtoll(text, NULL, 10) : -1;

	return number >= 0 && number < NO_LIMIT_BYTES ? number : FIGURE_ABSENT;
}

figure cgroup_read_number(const char *folder, const char *name)
{
	g_autofree char *text = cgroup_read_text(folder, name);

	return parse_number(text);
}

figure cgroup_key(const char *text, const char *key)
{
	size_t length = strlen(key);

	for (const char *at = text; at && (at = strstr(at, key)); at += length) {
		if ((at == text || at[-1] == '\n') && at[length] == ' ')
			return parse_number(at + length + 1);
	}
	return FIGURE_ABSENT;
}

/* NOLINTNEXTLINE(misc-no-recursion): its depth is bounded */
static void walk(const char *folder, int depth, GPtrArray *folders)
{
	DIR *entries = opendir(folder);

	if (!entries)
		return;
	g_ptr_array_add(folders, g_strdup(folder));
	for (const struct dirent *entry;
	     depth < MAX_DEPTH && folders->len < MAX_CGROUPS && (entry = readdir(entries));) {
		if (entry->d_type != DT_DIR || g_str_equal(entry->d_name, ".") ||
		    g_str_equal(entry->d_name, ".."))
			continue;

		g_autofree char *child = g_strconcat(folder, "/", entry->d_name, NULL);

		walk(child, depth + 1, folders);
	}
	closedir(entries);
}

GPtrArray *cgroup_list_folders(const char *folder)
{
	GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);

	walk(folder, 0, folders);
	return folders;
}

GHashTable *cgroup_list_pids(const char *folder)
{
	g_autoptr(GPtrArray) folders = cgroup_list_folders(folder);
	GHashTable *pids = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < folders->len; i++) {
		g_autofree char *text = cgroup_read_text(folders->pdata[i], "cgroup.procs");

		for (char *at = text; at && g_ascii_isdigit(*at); at += *at == '\n')
			g_hash_table_add(pids, GINT_TO_POINTER((int)strtol(at, &at, 10)));
	}
	return pids;
}
