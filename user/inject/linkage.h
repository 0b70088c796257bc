/*
 * linkage: what injection must know of a target's loader, C library and malloc. It is learned by
 * reading alone, and holds until the target calls exec.
 */
#ifndef ACCOUNTD_INJECT_LINKAGE_H
#define ACCOUNTD_INJECT_LINKAGE_H

#include "inject/objection.h"
#include "target/target.h"

enum linkage_function {
	LIBC_DLOPEN,
	LIBC_ERRNO_LOCATION,
	LIBC_TRY_STREAM_LOCK,
	LIBC_UNLOCK_STREAMS,
	LIBC_REGISTER_ATFORK,
	LIBC_CXA_FINALIZE,
	LIBC_MEMFD_CREATE,
	LIBC_MEMCCPY,
	LIBC_MALLOC, /* whichever module's it is */
	LIBC_FREE,
	LIBC_FIRST_OPTIONAL,
	LIBC_DLERROR = LIBC_FIRST_OPTIONAL,
	LIBC_MUTEX_TIMEDLOCK,
	LIBC_MUTEX_LOCK,
	LIBC_MUTEX_UNLOCK,
	LIBC_FIND_OBJECT,
	LIBC_FUNCTIONS,
};

/* Whose code an address is. */
enum code_owner {
	OWNER_PROGRAM,
	OWNER_LIBC,
	OWNER_SET_ID, /* setuid() and its kin, which wait while holding a lock that dlopen() needs
		       */
	OWNER_LOADER,
	OWNER_ALLOCATOR,
	OWNER_SHIM,
};

struct linkage {
	uint64_t functions[LIBC_FUNCTIONS]; /* an optional one may be 0 */
	uint64_t dlerror_offset;   /* from errno to dlerror()'s state; 0 before glibc 2.34 */
	uint64_t loader_lock;	   /* held throughout dlopen() and dlclose() */
	uint64_t module_list_lock; /* held throughout dl_iterate_phdr() */
	uint64_t stream_list_lock; /* held in fork() and fflush(NULL) */
	uint64_t set_id_command;   /* null until a setuid() among threads; 0 if not found */
	uint64_t loader_state;	   /* the address of r_debug.r_state */
	uint64_t stub_address;	   /* in the padding after some module's code */
	uint64_t random_address;   /* of the bytes that each exec draws anew */
	uint64_t random_bytes;
	unsigned glibc_minor;
	bool allocator_has_fork_handler;

	uint64_t shim_serve; /* the anchor's function; 0 unless a shim was injected before */

	GArray *code; /* private */
};

/* Returns false, and says why, if the process is of a kind that cannot take the shim. */
bool linkage_read(struct target *target, struct linkage *linkage, struct objection *objection);
void linkage_clear(struct linkage *linkage); /* also after a failure */

enum code_owner linkage_owner(const struct linkage *linkage, uint64_t address);

/* Whether the process has called exec since. */
bool linkage_is_stale(const struct linkage *linkage, const struct target *target);

/* The token of the injection whose hooks the process has, or 0 for none. This is quick. */
uint64_t linkage_hook_token(const struct target *target);

#endif
