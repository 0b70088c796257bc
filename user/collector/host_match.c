#include "collector/host_match.h"

#include <string.h>

#include "base/text.h"

enum { CONTAINER_ID_DIGITS = 64, SHORT_ID_DIGITS = 12 };

static bool match_name(const GPtrArray *names, const struct process *process)
{
	/* The kernel cuts comm to 15 bytes. The command line is no help: reading it can block. */
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", process->pid);
	g_autofree char *path = g_file_read_link(link, NULL);
	const char *slash = path ? strrchr(path, '/') : NULL;
	g_autofree char *file = text_clean(slash ? slash + 1 : process->comm, -1);

	if (g_str_has_suffix(file, " (deleted)"))
		*strrchr(file, ' ') = '\0';
	for (guint i = 0; i < names->len; i++) {
		if (g_regex_match(names->pdata[i], process->comm, 0, NULL) ||
		    g_regex_match(names->pdata[i], file, 0, NULL))
			return true;
	}
	return false;
}

bool host_match_cgroup(const char *wanted, const char *cgroup)
{
	if (!cgroup)
		return false;

	g_autofree char *rooted = g_canonicalize_filename(wanted, "/");
	g_autofree char *part = g_strconcat(rooted, g_str_has_suffix(rooted, "/") ? "" : "/", NULL);
	g_autofree char *whole = g_strconcat(cgroup, "/", NULL);

	return wanted[0] == '/' ? g_str_has_prefix(whole, part) : strstr(whole, part) != NULL;
}

bool host_match(const struct host_choice *choice, const struct process *process)
{
	for (guint i = 0; choice->cgroups && i < choice->cgroups->len; i++) {
		if (host_match_cgroup(choice->cgroups->pdata[i], process->cgroup))
			return true;
	}
	return choice->names && match_name(choice->names, process);
}

/* Docker, containerd, CRI-O and Podman use the id, bare or as RUNTIME-ID.scope. */
static void name_container(char *component, struct host_container *container)
{
	static const char *const named[] = { "lxc.payload.", "systemd-nspawn@", "machine-" };

	if (g_str_has_suffix(component, ".scope") || g_str_has_suffix(component, ".service"))
		*strrchr(component, '.') = '\0';
	else if (g_str_has_suffix(component, ".slice"))
		return;

	const char *dash = strrchr(component, '-');
	const char *colon = strrchr(component, ':');
	const char *id = colon ? colon + 1 : dash ? dash + 1 : component;

	/* conmon is the runtime's monitor, which stays outside. */
	if (strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS && !id[CONTAINER_ID_DIGITS] &&
	    !strstr(component, "conmon-"))
		text_copy(container->name, sizeof(container->name), id, SHORT_ID_DIGITS);
	for (size_t i = 0; i < G_N_ELEMENTS(named); i++) {
		if (g_str_has_prefix(component, named[i]))
			text_copy(container->name, sizeof(container->name),
				  component + strlen(named[i]), -1);
	}
}

struct host_container host_container_of(const char *cgroup)
{
	struct host_container container = { "" };
	g_auto(GStrv) components = g_strsplit(cgroup ? cgroup : "", "/", -1);

	for (char **component = components; *component; component++)
		name_container(*component, &container);
	return container;
}
