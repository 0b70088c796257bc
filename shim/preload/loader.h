/*
 * loader: follows the modules that the dynamic loader brings in, and puts the shim's hooks on them.
 *
 * The shim exports only the C library's names. C++'s operators and jemalloc's functions are hooked
 * by redirects instead, so they bind, or are absent, exactly as without the shim.
 *
 * dlopen() is not wrapped: glibc takes the search path and the namespace from its caller, and a
 * wrapper would learn of a plug-in only after its constructors had run. Instead the shim defines
 * __gmon_start__, which every module's _init calls if it exists, after relocation and before the
 * constructors. The symbol has a hidden version, so dlsym() does not find it.
 */
#ifndef ACCOUNTD_LOADER_H
#define ACCOUNTD_LOADER_H

#include "preload/redirect.h"

/* The first four are those that loader_set_hooks() also looks for in the loader's data. */
#define HEAP_FUNCTIONS                                                                             \
	"malloc\0free\0calloc\0realloc\0"                                                          \
	"posix_memalign\0aligned_alloc\0memalign\0valloc\0pvalloc\0"

/* The first definition of a name, or NULL. The list of modules must not be changing. */
void *loader_find(const char *name);

/* During the start: hooks one definition, and returns the real function or NULL. */
void *loader_hook(const struct link_map *definer, const char *name, void *hook);

/* Ends the start: fills base/libc.h and applies the hooks. False if one could not be applied. */
bool loader_start(void);

/* Repoints the modules that the process began with, once the loader has relocated them all. */
void loader_repoint(void);

/* For an injected shim: puts all the hooks in, or takes them out. False if one was left as it was.
 */
bool loader_set_hooks(bool in);

/* Each of these files asks for its own hooks, during the start. */
void mallocx_hook(const struct link_map *definer, bool light);
void strings_hook(const struct link_map *allocator, const struct link_map *glibc);
void operators_hook(const struct link_map *allocator, bool light);

/* Hooks a module if it is a C++ runtime, and says whether it did. */
bool runtimes_hook(const struct dl_phdr_info *module);
void runtimes_repoint(const struct dl_phdr_info *module);

#endif
