/* The counters lie in a file of hsperfdata_USER/, or in anonymous memory if they are not shared. */
#include <string.h>

#include "runtimes/jvm/jvm.h"

enum { MOST_BYTES = 2 << 20 };

struct perf_prologue {
	uint8_t magic[4];
	uint8_t byte_order, major_version, minor_version, is_ready;
	uint32_t used_bytes, overflow_bytes;
	uint64_t changed_at;
	uint32_t first_entry, entries;
};

/* Its offsets count from its own start. */
struct perf_entry {
	uint32_t bytes, name_offset, vector_length;
	uint8_t type, flags, units, variability;
	uint32_t data_offset;
};

static void take_counter(struct jvm_counters *counters, const char *name, const char *data,
			 size_t data_bytes)
{
	int64_t value;

	if (!g_str_has_prefix(name, "sun.gc.") || data_bytes < sizeof(value))
		return;
	name += strlen("sun.gc.");
	memcpy(&value, data, sizeof(value));
	if (g_str_equal(name, "policy.name"))
		g_strlcpy(counters->policy, data, MIN(data_bytes, sizeof(counters->policy)));
	else if (value < 0 || value >> 56)
		return;
	else if (g_str_equal(name, "generation.0.space.0.used"))
		counters->eden_bytes = value;
	else if (g_str_equal(name, "generation.0.space.1.used") ||
		 g_str_equal(name, "generation.0.space.2.used"))
		counters->survivor_bytes =
			figure_or_zero(counters->survivor_bytes) % (1LL << 56) + value;
	else if (g_str_equal(name, "generation.1.space.0.used"))
		counters->old_bytes = value;
	else if (g_str_equal(name, "generation.1.maxCapacity"))
		counters->old_limit_bytes = value;
}

static void take_counters(struct jvm_counters *counters, const char *copy, uint64_t bytes)
{
	struct perf_prologue prologue;
	struct perf_entry entry;

	memcpy(&prologue, copy, sizeof(prologue));
	if (memcmp(prologue.magic, "\xca\xfe\xc0\xc0", 4) != 0 || prologue.major_version != 2)
		return;
	for (uint64_t at = prologue.first_entry; at + sizeof(entry) <= bytes; at += entry.bytes) {
		memcpy(&entry, copy + at, sizeof(entry));
		if (entry.bytes > bytes - at || entry.name_offset >= entry.bytes ||
		    entry.data_offset >= entry.bytes)
			break;
		take_counter(counters, copy + at + entry.name_offset, copy + at + entry.data_offset,
			     entry.bytes - entry.data_offset);
	}
}

struct jvm_counters perfdata_read(struct memory *memory, uint64_t start, uint64_t end)
{
	struct jvm_counters counters = { "", FIGURE_ABSENT, FIGURE_ABSENT, FIGURE_ABSENT,
					 FIGURE_ABSENT };
	uint64_t bytes = MIN(end - start, MOST_BYTES);
	char *copy = g_malloc0(bytes + 1); /* so that every string ends */

	if (bytes >= sizeof(struct perf_prologue) && memory_read_mapped(memory, start, copy, bytes))
		take_counters(&counters, copy, bytes);
	g_free(copy);
	return counters;
}
