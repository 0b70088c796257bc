/* A baseline: whatever is read must be written in a form that reads again. */
#include <stdlib.h>

#include "gate/baseline.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	g_autoptr(GTree) footprint = baseline_parse(text, "baseline");
	char *written;
	size_t length;

	if (!footprint)
		return 0;

	FILE *out = open_memstream(&written, &length);

	baseline_write(out, footprint);
	fclose(out);

	g_autoptr(GTree) again = baseline_parse(written, "written");

	g_assert(again && g_tree_nnodes(again) == g_tree_nnodes(footprint));
	free(written);
	return 0;
}
