/*
 * strings: newer releases of mimalloc have a strdup() and strndup() that do not call malloc(), so
 * the shim would miss their blocks. libc's do call it, and take their place.
 */
#include "preload/loader.h"

static struct {
	char *(*strdup)(const char *text);
	char *(*strndup)(const char *text, size_t most);
} libcs;

/* Unlike libc's, mimalloc's accept NULL. */
static char *hook_strdup(const char *text)
{
	return text ? libcs.strdup(text) : NULL;
}

static char *hook_strndup(const char *text, size_t most)
{
	return text ? libcs.strndup(text, most) : NULL;
}

void strings_hook(const struct link_map *allocator, const struct link_map *glibc)
{
	libcs.strdup = symbols_address(glibc, "strdup");
	libcs.strndup = symbols_address(glibc, "strndup");
	if (!libcs.strdup || !symbols_entry(allocator, "mi_strdup"))
		return;
	loader_hook(allocator, "strdup", hook_strdup);
	loader_hook(allocator, "strndup", hook_strndup);
}
