/*
 * injected: the shim, where the collector has loaded it into a running process (inject.h).
 *
 * Nothing binds to its exports then, so each is put in front of the function of the same name by a
 * redirect. Those come out again when the collector leaves. The library stays, because the program
 * may have copied the address of a hook, and such calls are only forwarded from then on.
 */
#include "preload/injected.h"

#include <string.h>

#include "core/track.h"
#include "inject.h"
#include "preload/interpreter.h"
#include "preload/loader.h"
#include "preload/next.h"
#include "state/publish.h"

bool injected_by_name(void)
{
	const struct link_map *shim = symbols_shim();
	const char *name = shim ? shim->l_name : "", *prefix = INJECT_PATH_PREFIX;

	/* Not strncmp(), which a sanitizer that has yet to start may have taken over. */
	while (*prefix && *name == *prefix)
		name++, prefix++;
	return !*prefix;
}

#define SYSTEM_CALLS "prctl\0syscall"

void injected_hook_exports(bool with_system_calls)
{
	static const char names[] =
		HEAP_FUNCTIONS "malloc_trim\0madvise\0dlclose\0reallocarray\0" SYSTEM_CALLS;
	const char *end = names + sizeof(names) - (with_system_calls ? 0 : sizeof(SYSTEM_CALLS));

	for (const char *name = names; name < end; name += strlen(name) + 1) {
		/* libc's reallocarray calls realloc, which is hooked. */
		if (strcmp(name, "reallocarray") != 0 || next_has_own_reallocarray())
			loader_hook(next_definer(name), name,
				    symbols_address(symbols_shim(), name));
	}
}

static uint64_t serve(const struct inject_request *request);

EXPORT struct inject_anchor hidden_anchor = { serve, INJECT_MAGIC, 0 };

/* A forked child that has yet to open its own segment must not write to its parent's. */
static void set_hooked(uint64_t token)
{
	uint64_t now_ns = token ? kernel_now_ns() : 0;

	hidden_anchor.token = token;
	store_relaxed(&settings.hooked_ns, now_ns);
	store_release(&settings.paused, !token);
	if (life_running())
		store_release(&published->hooked_ns, now_ns);
}

/* No block is recorded until every free is hooked, or it could be freed unseen. */
static enum inject_result hook(const struct inject_request *request)
{
	if (!life_start_injected(request) || !publish_regions[FORMAT_REGION_STACKS].capacity_bytes)
		return INJECT_NO_SEGMENT;
	set_hooked(0);
	if (request->python_path)
		interpreter_find((const char *)request->python_path);
	if (!loader_set_hooks(true))
		published->flags = settings.flags |= FORMAT_UNHOOKED;
	track_forget_all();
	set_hooked(request->token);
	return INJECT_DONE;
}

static uint64_t serve(const struct inject_request *request)
{
	if (request->command == INJECT_HOOK && request->token)
		return hook(request);
	if (request->command != INJECT_UNHOOK)
		return INJECT_BAD_REQUEST;
	set_hooked(0);
	return loader_set_hooks(false) ? INJECT_DONE : INJECT_STUCK;
}
