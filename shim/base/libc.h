/*
 * libc: what the shim uses of the C library, but must not import.
 *
 * One libaccountd.so runs on glibc 2.28 and later, whichever release built it. So it imports only
 * what libc.so.6 had in 2.28, and looks up the rest when it starts. libaccountd.a refers to these
 * directly, since it is linked against the glibc that it will run on.
 *
 * A musl program inherits LD_PRELOAD too, and dies unless its loader can bind every import. So what
 * only glibc has is imported weakly, which also keeps glibc's loader off the list of needed files.
 */
#ifndef ACCOUNTD_LIBC_H
#define ACCOUNTD_LIBC_H

#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include "base/compiler.h"

/* The layout of glibc's struct dl_find_object, which headers before 2.35 lack. */
struct libc_object {
	uint64_t flags;
	void *start;
	void *end;
	const struct link_map *link_map;
	void *eh_frame_hdr;
	uint64_t reserved[7];
};

struct libc_functions {
	/* As _dl_find_object(): returns 0 and the module that holds an address, with no lock. */
	int (*find_object)(void *address, struct libc_object *found);
	const char *single_threaded;
	/* Before glibc 2.34 these are NULL until libpthread is loaded. */
	__typeof__(pthread_key_create) *key_create;
	__typeof__(pthread_key_delete) *key_delete;
	__typeof__(pthread_setspecific) *setspecific;
};

extern INTERNAL struct libc_functions libc;

extern void *__libc_stack_end __attribute__((weak));

/* An address on the first thread's stack, above every frame. */
static inline uintptr_t libc_stack_end(void)
{
	return &__libc_stack_end ? (uintptr_t)__libc_stack_end : getauxval(AT_RANDOM);
}

/* From glibc 2.38, the headers turn a call of strtoull() into one of __isoc23_strtoull(). */
unsigned long long libc_strtoull(const char *text, char **end, int base) __asm__("strtoull");

#endif
