#include "allocators/backend.h"

#include <string.h>

/* It asks the kernel for aligned addresses between 2 and 30 TiB, where little else goes. */
static bool seems_mimalloc(const struct mapping *mapping)
{
	enum { SEGMENT_BYTES = 4 << 20 };

	if (mapping->path[0])
		return strstr(mapping->path, "mimalloc");
	return mapping->start >= 2ULL << 40 && mapping->start < 30ULL << 40 &&
	       (mapping->start % SEGMENT_BYTES == 0 || mapping->end % SEGMENT_BYTES == 0);
}

/* That of gperftools grows with sbrk(), and Google's names its mappings. */
static bool seems_tcmalloc(const struct mapping *mapping)
{
	return g_str_equal(mapping->path, "[heap]") || strstr(mapping->path, "tcmalloc");
}

/* An allocator whose structures accountd cannot read. */
#define OPAQUE(allocator, guess)                                                                   \
	{                                                                                          \
		.name = (allocator), .seems_to_own = (guess), .trim_action = "A purge",            \
		.metadata_share = 0.06,                                                            \
		.missed_reason = "only " BACKENDS_WALKABLE " can be read from outside",            \
	}

static const struct backend backend_mimalloc = OPAQUE("mimalloc", seems_mimalloc);
static const struct backend backend_tcmalloc = OPAQUE("tcmalloc", seems_tcmalloc);
const struct backend backend_other = OPAQUE("other", NULL);

const struct backend *const backends[BACKEND_COUNT] = { &backend_jemalloc, &backend_glibc,
							&backend_mimalloc, &backend_tcmalloc };

const struct backend *backend_named(const char *name)
{
	for (size_t i = 0; i < BACKEND_COUNT; i++) {
		if (!g_strcmp0(name, backends[i]->name))
			return backends[i];
	}
	return &backend_other;
}

bool backend_can_walk(const char *name)
{
	return backend_named(name)->walk;
}

void region_add_free(struct ledger *ledger, enum region_kind kind, int64_t bytes)
{
	if (kind == REGION_ACTIVE) {
		ledger->slack_bytes += bytes;
		ledger->pinned_bytes += bytes;
	} else {
		ledger->retained_bytes += bytes;
		ledger->trimmable_bytes += kind == REGION_TRIMMABLE ? bytes : 0;
		ledger->arena_top_bytes += kind == REGION_TOP ? bytes : 0;
	}
}

void backend_add_cached(struct ledger *ledger, figure bytes)
{
	if (figure_known(bytes))
		ledger->thread_cache_bytes = figure_or_zero(ledger->thread_cache_bytes) + bytes;
}
