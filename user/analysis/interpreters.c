#include "analysis/interpreters.h"

#include <string.h>

static const struct interpreter_traits interpreters[] = {
	{ "ruby",
	  "Find what keeps Ruby's objects: compare two dumps of ObjectSpace.dump_all (require "
	  "'objspace'), each after GC.start.",
	  .own_heap = " That is where Ruby keeps its objects.",
	  .garbage_bytes = 32 << 20 /* RUBY_GC_MALLOC_LIMIT_MAX */ },
	{ "php",
	  "If memory_get_usage() is as high, find what keeps PHP's values, often a static array, a "
	  "log or a cache. If it is far lower, call gc_mem_caches(). Restarting workers, as "
	  "pm.max_requests does, limits both.",
	  .own_heap = " That is where PHP keeps its values, up to memory_limit." },
	{ "perl",
	  "Find what keeps Perl's values: a hash or an array with no limit, or references in a "
	  "cycle, which are never freed without Scalar::Util's weaken. Devel::MAT shows both.",
	  .keeps = " Perl keeps the slots of freed values for reuse, so those count as in use: to "
		   "give a burst back, do it in a child process.",
	  .is_guest = true },
	{ "lua",
	  "Find what keeps Lua's values, often a table with no limit: collectgarbage('count'), "
	  "after collectgarbage(), shows which step adds them.",
	  .garbage_share = 0.5, .is_guest = true },
};

/* As in php-fpm8.2, luajit, libruby-3.1.so.3.1 and liblua5.4.so.0. */
static const struct interpreter_traits *interpreter_in(const char *path, bool with_guests)
{
	static const char *const variants[] = { "-fpm", "-cgi", "jit" };
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	bool is_library = g_str_has_prefix(name, "lib");

	name += is_library ? strlen("lib") : 0;
	for (size_t i = 0; i < G_N_ELEMENTS(interpreters); i++) {
		if (!g_str_has_prefix(name, interpreters[i].file) ||
		    (is_library && interpreters[i].is_guest && !with_guests))
			continue;
		name += strlen(interpreters[i].file);
		for (size_t n = 0; n < G_N_ELEMENTS(variants); n++)
			name += g_str_has_prefix(name, variants[n]) ? strlen(variants[n]) : 0;
		name += strspn(name, "-.0123456789");
		return !*name || (is_library && g_str_has_prefix(name, "so")) ? &interpreters[i]
									      : NULL;
	}
	return NULL;
}

const struct interpreter_traits *interpreter_of(const struct process *process,
						const struct site *site)
{
	const struct interpreter_traits *found;

	if (site && site->frames->len)
		return interpreter_in(
			g_array_index(site->frames, struct frame, site_caller(site)).module ?: "",
			true);
	if (process->runtime.name[0])
		return NULL;
	/* A script or a server may have given the process another name. */
	found = interpreter_in(process->comm, false);
	for (guint i = 0; !found && process->ledger && i < process->ledger->files->len; i++)
		found = interpreter_in(
			g_array_index(process->ledger->files, struct ledger_region, i).name, false);
	return found;
}
