#include "preload/loader.h"

#include <errno.h>
#include <string.h>

#include "preload/injected.h"
#include "preload/interpreter.h"
#include "preload/next.h"
#include "preload/objects.h"
#include "sites/modules.h"
#include "sites/unwind.h"

enum { MAX_HOOKS = 52 };

struct libc_functions libc = { .find_object = objects_find, .single_threaded = &(char){ 0 } };

/* After the start, only callbacks of dl_iterate_phdr() change these, under the loader's lock. */
static struct redirect hooks[MAX_HOOKS];
static size_t hook_count;
static unsigned long long loads_at_start;
static bool started, repointed, has_late_runtime;

void *loader_hook(const struct link_map *definer, const char *name, void *hook)
{
	void *real = symbols_address(definer, name);

	if (real && hook_count < MAX_HOOKS)
		hooks[hook_count++] = (struct redirect){ name, real, hook };
	return real;
}

static void find_thread_keys(const struct link_map *module)
{
	libc.key_delete = symbols_address(module, "pthread_key_delete");
	libc.setspecific = symbols_address(module, "pthread_setspecific");
	libc.key_create = symbols_address(module, "pthread_key_create");
}

void *loader_find(const char *name)
{
	return symbols_address(symbols_definer(symbols_executable(), name), name);
}

/* glibc's own is linked statically, and imports a function that musl lacks. */
INTERNAL int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
	int (*glibcs)(void (*)(void), void (*)(void), void (*)(void), void *module) =
		loader_find("__register_atfork");
	__typeof__(pthread_atfork) *musls = next_find("pthread_atfork");

	return glibcs ? glibcs(prepare, parent, child, NULL) : musls(prepare, parent, child);
}

static void find_libc(void)
{
	static const char *const optional_exports[] = { "execveat", "dlclose", "malloc_trim",
							"pvalloc",  "mmap64",  "pthread_create" };
	void *find_object = loader_find("_dl_find_object");
	/* An executable that uses this variable has the copy that libc updates. */
	const char *single_threaded = loader_find("__libc_single_threaded");

	if (find_object)
		libc.find_object = find_object;
	if (single_threaded)
		libc.single_threaded = single_threaded;
	find_thread_keys(symbols_definer(symbols_executable(), "pthread_key_create"));
	/* An older glibc or musl lacks some of these, and then the shim must lack them too. */
	for (size_t i = 0; i < COUNT_OF(optional_exports); i++) {
		if (!next_find(optional_exports[i]))
			loader_hook(symbols_shim(), optional_exports[i], NULL);
	}
}

/* An executable's own operators cannot be hooked: it calls them directly. */
static bool hook_if_runtime(const struct dl_phdr_info *module)
{
	return !(settings.flags & (FORMAT_BYPASSED | FORMAT_INJECTED)) && module->dlpi_name[0] &&
	       !redirect_header_at(module, PT_LOAD, (const void *)settings.next_malloc) &&
	       runtimes_hook(module);
}

/*
 * glibc's malloc is found before the shim's by dlsym() on libc's handle, and by a module that is
 * opened with RTLD_DEEPBIND, as PHP's extensions are. If that is the malloc that the shim calls,
 * such calls can be led through the shim.
 */
static int hook_libc_heap(struct dl_phdr_info *module, size_t bytes, void *unused)
{
	const struct link_map *glibc = next_definer("gnu_get_libc_version");
	const char *name = HEAP_FUNCTIONS;
	struct redirect heap[9] = { 0 };

	(void)bytes;
	(void)unused;
	if (!redirect_header_at(module, PT_LOAD, (const void *)settings.next_malloc))
		return 0;
	if (next_definer("malloc") != glibc)
		return 1;
	for (size_t i = 0; i < COUNT_OF(heap); i++, name += strlen(name) + 1) {
		if (next_definer(name) == glibc)
			heap[i] = (struct redirect){ name, next_find(name),
						     symbols_address(symbols_shim(), name) };
	}
	redirect_definitions(module, heap, COUNT_OF(heap));
	return 1;
}

static int hook_starting(struct dl_phdr_info *module, size_t bytes, void *all_applied)
{
	(void)bytes;
	loads_at_start = module->dlpi_adds;
	if (libc.find_object == objects_find)
		objects_add(module, !(settings.flags & FORMAT_INJECTED));
	if (settings.flags & FORMAT_INJECTED)
		return 0;
	if (!redirect_definitions(module, hooks, hook_count))
		*(bool *)all_applied = false;
	hook_if_runtime(module);
	return 0;
}

bool loader_start(void)
{
	bool all_applied = true;

	find_libc();
	settings.has_v8 = loader_find("_ZN2v87Isolate10GetCurrentEv");
	dl_iterate_phdr(hook_starting, &all_applied);
	if (!(settings.flags & (FORMAT_BYPASSED | FORMAT_INJECTED)))
		dl_iterate_phdr(hook_libc_heap, NULL);
	started = !(settings.flags & FORMAT_INJECTED);
	return all_applied;
}

static int repoint_starting(struct dl_phdr_info *module, size_t bytes, void *unused)
{
	(void)bytes;
	(void)unused;
	redirect_references(module, hooks, hook_count);
	runtimes_repoint(module);
	return 0;
}

void loader_repoint(void)
{
	if (started && change(&repointed, false, true))
		dl_iterate_phdr(repoint_starting, NULL);
}

struct hook_change {
	struct redirect list[MAX_HOOKS];
	bool failed;
};

static int change_hooks(struct dl_phdr_info *module, size_t bytes, void *context)
{
	enum { LOADERS_COPIES = 4 }; /* of malloc, free, calloc and realloc */
	struct hook_change *change = context;

	(void)bytes;
	change->failed |= !redirect_definitions(module, change->list, hook_count);
	change->failed |= !redirect_references(module, change->list, hook_count);
	if (module->dlpi_addr == getauxval(AT_BASE))
		change->failed |= !redirect_copies(module, change->list, LOADERS_COPIES);
	return 0;
}

bool loader_set_hooks(bool in)
{
	struct hook_change change = { .failed = false };

	for (size_t i = 0; i < hook_count; i++)
		change.list[i] =
			in ? hooks[i]
			   : (struct redirect){ hooks[i].name, hooks[i].to, hooks[i].from };
	if (in) {
		/* Libraries may have come and gone while the hooks were out. */
		objects_before_unload();
		unwind_forget();
		objects_after_unload();
		dl_iterate_phdr(hook_starting, NULL);
	}
	dl_iterate_phdr(change_hooks, &change);
	return !change.failed;
}

/* Its own _init does not call the shim, so it is looked for when any other module's does. */
static int find_late_libpthread(struct dl_phdr_info *module, size_t bytes, void *unused)
{
	const struct link_map map = redirect_link_map(module);

	(void)bytes;
	(void)unused;
	find_thread_keys(&map);
	if (!libc.key_create)
		return 0;
	objects_add(module, true);
	threads_watch_exits();
	return 1;
}

/*
 * A module that is loaded later finds the earlier hooks in the symbol tables. Only a C++ runtime
 * that came with it was bound before it was hooked. That runtime's _init ran first. Returns 1 for
 * a module that was loaded late.
 */
static int hook_late(struct dl_phdr_info *module, size_t bytes, void *init_address)
{
	(void)bytes;
	if (module->dlpi_adds == loads_at_start)
		return -1;
	if (!redirect_header_at(module, PT_LOAD, init_address))
		return 0;
	if (libc.find_object == objects_find)
		objects_add(module, false);
	modules_note_loaded((uintptr_t)init_address);
	if (!libc.key_create)
		dl_iterate_phdr(find_late_libpthread, NULL);
	has_late_runtime |= hook_if_runtime(module);
	if (has_late_runtime)
		runtimes_repoint(module);
	return 1;
}

EXPORT void hidden_gmon_start(void);
__asm__(".symver hidden_gmon_start, __gmon_start__@ACCOUNTD_HIDDEN");

/* The first call comes before any constructor, and so before the shim's own. */
void hidden_gmon_start(void)
{
	void *init = __builtin_return_address(0);
	struct libc_object found;
	int saved = errno;

	if (injected_by_name() ? load_acquire(&settings.hooked_ns) : life_ready()) {
		loader_repoint();
		if (dl_iterate_phdr(hook_late, init) > 0 && libc.find_object(init, &found) == 0)
			interpreter_attach(found.link_map, NULL);
	} else if (!injected_by_name()) {
		next_leave_to_sanitizer();
	}
	errno = saved;
}
