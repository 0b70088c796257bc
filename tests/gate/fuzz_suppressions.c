/* A suppressions file, and then its own text as a name to match. */
#include "gate/suppressions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	g_autoptr(GArray) rules = NULL;

	if (suppressions_parse(&rules, text, "rules"))
		suppressions_match(rules, &(struct frame){ .function = text, .module = "" });
	return 0;
}
