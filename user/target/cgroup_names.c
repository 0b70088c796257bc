#include "target/cgroup_names.h"

#include <string.h>

#include "base/text.h"

enum { CONTAINER_ID_DIGITS = 64, SHORT_ID_DIGITS = 12, LEAST_ID_DIGITS = 4, LEAST_UID_BYTES = 32 };

static const char HEX[] = "0123456789abcdef";

static char *less_suffix(const char *part)
{
	bool is_unit = g_str_has_suffix(part, ".scope") || g_str_has_suffix(part, ".service") ||
		       g_str_has_suffix(part, ".slice");

	return is_unit ? g_strndup(part, strrchr(part, '.') - part) : g_strdup(part);
}

/* Docker, containerd, CRI-O and Podman use the id, bare or as RUNTIME-ID.scope. */
static const char *container_id(const char *stem)
{
	const char *dash = strrchr(stem, '-'), *colon = strrchr(stem, ':');
	const char *id = colon ? colon + 1 : dash ? dash + 1 : stem;

	/* conmon is the runtime's monitor, which stays outside. */
	return strspn(id, HEX) == CONTAINER_ID_DIGITS && !id[CONTAINER_ID_DIGITS] &&
			       !strstr(stem, "conmon-")
		       ? id
		       : NULL;
}

static void label_container(const char *stem, struct cgroup_labels *labels)
{
	static const char *const named[] = { "lxc.payload.", "systemd-nspawn@", "machine-" };

	if (container_id(stem))
		text_copy(labels->container, sizeof(labels->container), container_id(stem),
			  SHORT_ID_DIGITS);
	for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
		if (g_str_has_prefix(stem, named[i]))
			text_copy(labels->container, sizeof(labels->container),
				  stem + strlen(named[i]), -1);
	}
}

/* The kubelet writes podUID, or under systemd kubepods-CLASS-podUID with '_' for each '-'. */
static void label_pod(const char *stem, struct cgroup_labels *labels)
{
	const char *dashed =
		strstr(stem, "kubepods") ? strstr(strstr(stem, "kubepods"), "-pod") : NULL;
	const char *uid = dashed ? dashed + 4 : g_str_has_prefix(stem, "pod") ? stem + 3 : "";
	size_t length = strspn(uid, "0123456789abcdef_-");

	if (length >= LEAST_UID_BYTES) {
		text_copy(labels->pod, sizeof(labels->pod), uid, (ssize_t)length);
		g_strdelimit(labels->pod, "_", '-');
	}
}

struct cgroup_labels cgroup_labels_of(const char *path)
{
	struct cgroup_labels labels = { 0 };
	g_auto(GStrv) parts = g_strsplit(path ? path : "", "/", -1);

	for (char **part = parts; *part; part++) {
		g_autofree char *stem = less_suffix(*part);

		label_pod(stem, &labels);
		if (g_str_has_suffix(*part, ".slice"))
			continue;
		label_container(stem, &labels);
		if (!g_str_equal(stem, *part) && !container_id(stem))
			text_copy(labels.unit, sizeof(labels.unit), *part, -1);
	}
	return labels;
}

bool cgroup_answers_to(const char *path, const char *name)
{
	g_autofree char *part = g_path_get_basename(path);
	g_autofree char *stem = less_suffix(part);
	struct cgroup_labels labels = cgroup_labels_of(part);
	const char *id = container_id(stem);

	/* kubectl prints a container's id as containerd://ID. */
	name = strstr(name, "://") ? strstr(name, "://") + 3 : name;
	return *name && (g_str_equal(part, name) || g_str_equal(stem, name) ||
			 g_str_equal(labels.pod, name) || g_str_equal(labels.container, name) ||
			 (id && strlen(name) >= LEAST_ID_DIGITS && g_str_has_prefix(id, name)));
}

const char *cgroup_less_mount(const char *text)
{
	static const char *const mounts[] = { "/sys/fs/cgroup/unified/", "/sys/fs/cgroup/memory/",
					      "/sys/fs/cgroup/" };

	for (size_t i = 0; i < G_N_ELEMENTS(mounts); i++) {
		if (g_str_has_prefix(text, mounts[i]))
			return text + strlen(mounts[i]) - 1;
	}
	return text;
}

/* The mount of a container under v1 shows only its own cgroup, and not the root. */
static char *topmost_visible(const char *mountinfo, enum cgroup_version version)
{
	g_autofree char *membership = cgroup_read_text("/proc/self", "cgroup");
	g_autofree char *root = cgroup_locate(mountinfo, version, "/");
	char *path = root || !membership ? NULL : cgroup_memory_path(membership, &version);

	while (path) {
		g_autofree char *above = g_path_get_dirname(path);
		g_autofree char *folder = cgroup_locate(mountinfo, version, above);

		if (!folder || g_str_equal(above, path))
			return path;
		g_free(path);
		path = g_steal_pointer(&above);
	}
	return g_strdup("/");
}

GPtrArray *cgroup_find(const char *mountinfo, enum cgroup_version version, const char *wanted)
{
	GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *top = topmost_visible(mountinfo, version);
	g_autofree char *top_folder = cgroup_locate(mountinfo, version, top);
	g_autofree char *as_path = g_canonicalize_filename(wanted, "/");

	if (!top_folder)
		return found;

	g_autoptr(GPtrArray) folders = cgroup_list_folders(top_folder);

	for (guint i = 0; i < folders->len; i++) {
		const char *folder = folders->pdata[i];
		g_autofree char *path = g_build_filename(top, folder + strlen(top_folder), NULL);

		if (g_str_equal(folder, as_path) || g_str_equal(path, as_path)) {
			g_ptr_array_set_size(found, 0);
			g_ptr_array_add(found, g_steal_pointer(&path));
			break;
		}
		if (wanted[0] != '/' &&
		    (g_str_has_suffix(path, as_path) || cgroup_answers_to(path, wanted)))
			g_ptr_array_add(found, g_steal_pointer(&path));
	}
	return found;
}
