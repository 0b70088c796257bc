#include "collector/shim_path.h"

#include <glib.h>
#include <unistd.h>

#include "base/diag.h"

char *shim_path_find(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
	g_autofree char *folder = g_path_get_dirname(self ? self : "");
	g_autofree char *multiarch = g_strdup_printf("../lib/%s", ACCOUNTD_MULTIARCH);
	const char *const places[] = { ".", "../lib", multiarch, "../lib64" };

	for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
		g_autofree char *relative = g_build_filename(places[i], "libaccountd.so", NULL);
		g_autofree char *path = g_canonicalize_filename(relative, folder);

		if (access(path, R_OK) == 0)
			return g_steal_pointer(&path);
	}
	diag_error("cannot find libaccountd.so in %s or in the lib folder beside it", folder);
	diag_hint("keep it beside accountd, or install both with 'make install'");
	return NULL;
}
