/* A perf map, and a symbol's name. */
#include "elf/names.h"
#include "elf/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = g_strndup(size ? (const char *)data : "", size);
	g_autofree char *symbol = g_strconcat("Java_", text, NULL);
	struct target *nobody = target_unopened(1);
	struct perf_map *map = perf_map_new(nobody);
	struct frame frame;

	g_free(names_readable(symbol));
	perf_map_set_text(map, text);
	for (uint64_t address = 0x1000; address < 0x2100; address += 0x108)
		perf_map_find(map, address, &frame);
	perf_map_free(map);
	target_unref(nobody);
	return 0;
}
