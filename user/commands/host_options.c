#include "commands/host_options.h"

#include "target/cgroup_names.h"

static const char *parse_name(const char *text, void *field)
{
	GPtrArray **names = field;
	GRegex *regex = *text ? g_regex_new(text, 0, 0, NULL) : NULL;

	if (!regex)
		return "a regular expression such as '^redis'";
	if (!*names)
		*names = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);
	g_ptr_array_add(*names, regex);
	return NULL;
}

/* A path that the shell completed begins with the mount point, which is no part of the name. */
static const char *parse_cgroup(const char *text, void *field)
{
	if (!*text)
		return "a cgroup such as redis.service or /system.slice";
	return cli_strings(cgroup_less_mount(text), field);
}

const struct cli_option host_options[] = {
	{ "match", "REGEX", "those whose name has a match; repeatable", parse_name,
	  offsetof(struct host_choice, names), 0 },
	{ "cgroup", "PATH", "those in or under this cgroup; repeatable", parse_cgroup,
	  offsetof(struct host_choice, cgroups), 0 },
	{ 0 },
};

void host_options_clear(struct host_choice *choice)
{
	g_clear_pointer(&choice->names, g_ptr_array_unref);
	g_clear_pointer(&choice->cgroups, g_ptr_array_unref);
}
