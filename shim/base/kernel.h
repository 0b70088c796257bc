/*
 * kernel: the shim's own system calls.
 *
 * They go straight to the kernel, so no other preloaded library sees them and none is a
 * cancellation point. They may set errno: each entry to the shim restores it.
 */
#ifndef ACCOUNTD_KERNEL_H
#define ACCOUNTD_KERNEL_H

#include <sys/mman.h>
#include <time.h>

#include "base/compiler.h"
#include "layout.h"

/* Headers before glibc 2.35 lack these. */
#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* The largest page of any supported machine. Parts of one mapping begin at multiples of it. */
enum { KERNEL_MAX_PAGE_BYTES = 64 * 1024 };

/* Zeroed private memory that only counts once touched, even under mlockall(). NULL on failure. */
void *kernel_map(size_t bytes);

/* Maps such memory for *at, unless another thread is quicker. Says whether this call did. */
bool kernel_map_once(void **at, size_t bytes);

/*
 * The shim lists its own permanent mappings, so that the census does not take them for the
 * program's. The first function says where the list is, and the second adds to it.
 */
void kernel_list_own_in(struct layout_range ranges[LAYOUT_OWN_RANGES]);
void kernel_list_own(const void *start, size_t bytes);

/* Puts private memory in place of a mapping. If it cannot, the range is best left alone. */
bool kernel_blank(void *start, size_t bytes);

void kernel_unmap(void *start, size_t bytes);
bool kernel_advise(void *start, size_t bytes, int advice);

/* Returns once every other thread has passed a memory barrier; false if that cannot be had. */
bool kernel_fence_threads(void);

/* Makes the above possible. It is quick only while the process has one thread. */
void kernel_prepare_fence(void);

/* The program is setting a seccomp filter. From now on, only an allocator's own calls are safe. */
void kernel_confine(void);
bool kernel_confined(void);

/* In strict seccomp mode, which holds for one thread, not even those are safe. They then fail. */
void kernel_set_strict(bool strict);
bool kernel_is_strict(void);

/* Reading the cycle counter is about to be fatal. The clock then moves only at each timer tick. */
void kernel_avoid_cycle_counter(void);

/* The kernel's high-water mark of this image's RSS; 0 if it is not to be had. */
int64_t kernel_peak_rss_bytes(void);

/* Whether a word can be read. Under a filter it cannot ask, and says no. */
bool kernel_can_read(uintptr_t address);

uint64_t kernel_now_ns(void);

/* Gives it libc's own clock_gettime(), in place of one that may fake the time. NULL is ignored. */
void kernel_use_clock(int (*function)(clockid_t clock, struct timespec *time));

#endif
