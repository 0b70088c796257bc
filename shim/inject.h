/*
 * inject: how the collector controls a shim that it has loaded into a running process.
 *
 * The collector makes a thread of the process call dlopen() on a path that begins with
 * INJECT_PATH_PREFIX. A shim with such a name does nothing until it is given a request. Its ELF
 * header's entry address is that of a struct inject_anchor, so that no symbol needs looking up.
 */
#ifndef ACCOUNTD_INJECT_H
#define ACCOUNTD_INJECT_H

#include <stdint.h>

/* It leads to the root as "/" does, and no program spells a path this way. */
#define INJECT_PATH_PREFIX "/../"
#define INJECT_MAGIC UINT64_C(0x317463656a6e6961) /* "ainject1" */

enum inject_command {
	INJECT_HOOK = 1, /* forget all earlier blocks, and put the hooks in */
	INJECT_UNHOOK,
};

enum inject_result {
	INJECT_DONE = 1,
	INJECT_NO_SEGMENT, /* no hook was put in */
	INJECT_STUCK,	   /* some hook could not be taken out */
	INJECT_BAD_REQUEST,
};

/* Only the first request's settings count. A negative one stands for the default. */
struct inject_request {
	uint32_t command;
	uint32_t light;
	uint64_t token; /* names the injection; not 0 */
	int64_t sample_bytes;
	int64_t min_size_bytes;
	int64_t giant_bytes;
	uint64_t python_path; /* the address of the path of libaccountd-python.so, or 0 */
};
_Static_assert(sizeof(struct inject_request) == 48, "wire format");

struct inject_anchor {
	/*
	 * Returns an enum inject_result. The caller holds the loader's locks, and has blocked
	 * signals and forks. It may set errno. It allocates only to load python_path, with
	 * dlopen().
	 */
	uint64_t (*serve)(const struct inject_request *request);
	uint64_t magic;
	uint64_t token; /* the request's while the hooks are in, else 0. A fork copies both. */
};

#endif
