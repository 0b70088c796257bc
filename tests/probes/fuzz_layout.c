/* The kernel's description of its types. */
#include <errno.h>
#include <glib.h>
#include <stdint.h>

#include "sources/probes/layout.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree void *aligned = g_memdup2(data, size);
	struct wire_layout layout;
	int error = layout_parse(aligned, size, &layout);

	g_assert(error == 0 || error == -EPROTO);
	return 0;
}
