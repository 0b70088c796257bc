/*
 * compiler: short names for hints and atomics.
 *
 * The wire structs have plain fields, so these are the builtins and not stdatomic.h. A relaxed
 * access is of a count or a cell from which nothing else is inferred. Release and acquire pair up
 * to publish whatever was written before.
 */
#ifndef ACCOUNTD_COMPILER_H
#define ACCOUNTD_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define EXPORT __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))
#define HOT_INLINE static inline __attribute__((always_inline))
#define OUTLINED __attribute__((noinline))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define load_relaxed(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define load_acquire(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define store_relaxed(at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#define store_release(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define add_relaxed(at, amount) __atomic_add_fetch(at, amount, __ATOMIC_RELAXED)

/* Sequentially consistent. On failure, *expected becomes what was there. */
#define swap_if(at, expected, value)                                                               \
	__atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

/* Whether this call was the one to change *at from one value to the other. */
#define change(at, from, to) __sync_bool_compare_and_swap(at, from, to)

/* Raises *at to value if it is lower, and says whether it was. */
#define raise_to(at, value)                                                                        \
	({                                                                                         \
		__typeof__(*(at)) seen_ = load_relaxed(at), wanted_ = (value);                     \
		while (seen_ < wanted_ && !swap_if(at, &seen_, wanted_))                           \
			;                                                                          \
		seen_ < wanted_;                                                                   \
	})

/*
 * For a word that only one thread writes. Its own signal handlers see all of the change or none,
 * and other threads see it after whatever came before. take_own() says whether nothing is left,
 * and so does take_own_unsigned(), for which the amount may be any size.
 *
 * peek() and poke() acquire and release, between fences for the compiler. Unlike the builtins they
 * fold into other instructions, so a value that is peeked must be used only once or not change.
 */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define add_own(at, amount)                                                                        \
	__asm__ volatile("add %1, %0" : "+m"(*(at)) : "r"((__typeof__(*(at)))(amount)) : "memory")
#define take_own(at, amount)                                                                       \
	({                                                                                         \
		bool spent_;                                                                       \
		__asm__ volatile("subq %2, %0"                                                     \
				 : "+m"(*(at)), "=@ccle"(spent_)                                   \
				 : "er"((int64_t)(amount))                                         \
				 : "memory");                                                      \
		spent_;                                                                            \
	})
#define take_own_unsigned(at, amount)                                                              \
	({                                                                                         \
		bool spent_;                                                                       \
		__asm__ volatile("subq %2, %0"                                                     \
				 : "+m"(*(at)), "=@ccbe"(spent_)                                   \
				 : "r"((uint64_t)(amount)));                                       \
		spent_;                                                                            \
	})
#define peek(at) (*(at))
#define poke(at, value) (*(at) = (value))
#else
#define peek(at) load_acquire(at)
#define poke(at, value) store_release(at, value)
#define add_own(at, amount) ((void)__atomic_add_fetch(at, amount, __ATOMIC_ACQ_REL))
#define take_own(at, amount) (__atomic_sub_fetch(at, amount, __ATOMIC_ACQ_REL) <= 0)
/* Not atomic: a signal handler's change may be lost. */
#define take_own_unsigned(at, amount)                                                              \
	({                                                                                         \
		uint64_t had_ = *(at), amount_ = (amount);                                         \
		*(at) = had_ - amount_;                                                            \
		had_ <= amount_;                                                                   \
	})
#endif

/* The same value in a register of its own, so that only the paths which keep it have to save one.
 */
#ifdef __x86_64__
#define copied(value)                                                                              \
	({                                                                                         \
		__typeof__(value) copy_;                                                           \
		__asm__ volatile("mov %1, %0" : "=r"(copy_) : "r"(value));                         \
		copy_;                                                                             \
	})
#else
#define copied(value) (value)
#endif

/* The compiler must take the value as it is, and cannot work it out again in some longer way. */
#define opaque(value)                                                                              \
	({                                                                                         \
		__typeof__(value) opaque_ = (value);                                               \
		__asm__("" : "+r"(opaque_));                                                       \
		opaque_;                                                                           \
	})

/* Stops the compiler from merging two branches that end alike, which would cost one a jump. */
#define keep_apart(name) __asm__ volatile("/* " name " */")

/* Keeps the compiler from moving accesses across it, as a signal handler would notice. */
#define compiler_fence() __atomic_signal_fence(__ATOMIC_SEQ_CST)

static inline size_t round_up(size_t bytes, size_t power_of_two)
{
	return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}

/* A size as the segment holds it: no sum of a few of them overflows. */
static inline int64_t clamp_bytes(size_t bytes)
{
	return bytes < (size_t)1 << 56 ? (int64_t)bytes : INT64_C(1) << 56;
}

#endif
