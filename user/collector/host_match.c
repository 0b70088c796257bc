#include "collector/host_match.h"

#include <string.h>

#include "base/text.h"
#include "target/cgroup_names.h"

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

	if (wanted[0] == '/')
		return g_str_has_prefix(whole, part);

	g_auto(GStrv) parts = g_strsplit(cgroup, "/", -1);
	bool named = false;

	for (char **each = parts; *each; each++)
		named |= **each && cgroup_answers_to(*each, wanted);
	return named || strstr(whole, part);
}

bool host_match(const struct host_choice *choice, const struct process *process)
{
	for (guint i = 0; choice->cgroups && i < choice->cgroups->len; i++) {
		if (host_match_cgroup(choice->cgroups->pdata[i], process->cgroup))
			return true;
	}
	return choice->names && match_name(choice->names, process);
}
