#include "allocators/backend.h"

static const char *opaque_retention_remedy(const struct ledger *ledger)
{
	(void)ledger;
	return "See the allocator's own settings for returning free pages to the kernel.";
}

/* An allocator whose structures accountd cannot read. */
#define OPAQUE(allocator)                                                                          \
	{                                                                                          \
		.name = (allocator), .trim_action = "A purge",                                     \
		.missed_reason = "only " BACKENDS_WALKABLE " can be read from outside",            \
		.retention_remedy = opaque_retention_remedy,                                       \
		.fragmentation_remedy = "Allocate the long-lived blocks apart from the "           \
					"short-lived ones, or copy the survivors.",                \
	}

static const struct backend backend_mimalloc = OPAQUE("mimalloc");
static const struct backend backend_tcmalloc = OPAQUE("tcmalloc");
const struct backend backend_other = OPAQUE("other");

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
	}
}
