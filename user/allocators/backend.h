/*
 * backend: all that accountd knows of one allocator. Code outside allocators/ names no allocator;
 * it asks a backend. To add one, write a struct backend, list it in backend.c, and give its entry
 * points to discovery/family.c. Backends are constant, and safe from any thread.
 */
#ifndef ACCOUNTD_ALLOCATORS_BACKEND_H
#define ACCOUNTD_ALLOCATORS_BACKEND_H

#include "model/ledger.h"

struct backend {
	const char *name; /* as in struct allocator, struct heap and struct ledger */
	bool walkable;

	/* Why a heap walk may miss a copy that discovery found. NULL if only an unused one is. */
	const char *missed_reason;
	/* Whether a census can tell the blocks that bypassed the shim from free space. */
	bool tells_used_bytes;

	/* Advice. The remedies are whole sentences, and trim_action is the subject of one. */
	const char *trim_action;
	const char *(*retention_remedy)(const struct ledger *ledger);
	const char *fragmentation_remedy;
};

extern const struct backend backend_glibc, backend_jemalloc, backend_other;

/* For messages: the names of the backends that can be walked, and of them all. */
#define BACKENDS_WALKABLE "glibc and jemalloc"
#define BACKENDS_KNOWN "glibc, jemalloc, mimalloc and tcmalloc"

/* Never NULL: an unknown name, or NULL, gives backend_other, which cannot be walked. */
const struct backend *backend_named(const char *name);

/* Whether a heap walk and a census can read the structures of the allocator of this name. */
bool backend_can_walk(const char *name);

#endif
