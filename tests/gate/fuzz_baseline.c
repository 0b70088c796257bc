/* A baseline: whatever is read must be written in a form that reads again. */
#include <stdlib.h>

#include "gate/baseline.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	struct baseline *baseline = baseline_parse(text, "baseline");
	g_autoptr(GTree) footprint = baseline ? baseline_footprint(baseline, NULL) : NULL;
	char *written;
	size_t length;

	if (!footprint) {
		baseline_free(baseline);
		return 0;
	}

	FILE *out = open_memstream(&written, &length);

	baseline_write(out, baseline, "copy", footprint);
	fclose(out);

	struct baseline *again = baseline_parse(written, "written");
	g_autoptr(GTree) copy = again ? baseline_footprint(again, "copy") : NULL;

	g_assert(again && (copy ? g_tree_nnodes(copy) : 0) == g_tree_nnodes(footprint));
	baseline_free(again);
	baseline_free(baseline);
	free(written);
	return 0;
}
