#include "gate/identity.h"

#include <string.h>

#include "base/text.h"
#include "shm/segment.h"

enum { COMM_BYTES = 15 };

char *identity_of_process(const struct process *process)
{
	if (strlen(process->comm) < COMM_BYTES || !process->segment)
		return g_strdup(process->comm);

	g_autoptr(GArray) modules = segment_list_modules(process->segment);
	g_autofree char *file = g_path_get_basename(
		modules->len ? g_array_index(modules, struct loaded_module, 0).path : "");

	return text_clean(g_str_has_prefix(file, process->comm) ? file : process->comm, -1);
}

char *identity_without_hash(const char *name)
{
	enum { HASH_DIGITS = 16 };
	const char *dash = strrchr(name, '-');
	bool has_hash = dash && dash > name && strlen(dash + 1) == HASH_DIGITS &&
			strspn(dash + 1, "0123456789abcdef") == HASH_DIGITS;

	return has_hash ? g_strndup(name, dash - name) : g_strdup(name);
}

/* rustc writes "BINARY: src/lib.rs src/other.rs" to BINARY.d, with the crate's root first. */
static char *read_crate_root(const char *path)
{
	g_autofree char *rules_path = g_strconcat(path, ".d", NULL), *rules = NULL;
	const char *colon =
		g_file_get_contents(rules_path, &rules, NULL, NULL) ? strstr(rules, ": ") : NULL;
	const char *end = colon ? strstr(colon, ".rs") : NULL;

	return end ? g_strndup(colon + 2, end + strlen(".rs") - (colon + 2)) : NULL;
}

char *identity_of_cargo_test(const char *path)
{
	g_autofree char *file = g_path_get_basename(path), *name = identity_without_hash(file);

	if (g_str_equal(name, file))
		return NULL;

	g_autofree char *root = read_crate_root(path);
	g_autofree char *whole = root ? g_strdup_printf("%s (%s)", name, root) : g_strdup(name);

	return text_clean(whole, -1);
}
