/*
 * unwinder: walks a stack of a target from outside, by its files' unwind tables, with libdw.
 *
 * The caller supplies the registers and the stack's memory, which may be a stopped thread's or a
 * copy. The tables are untrusted, and every walk is bounded. One thread uses a handle at a time.
 */
#ifndef ACCOUNTD_ELF_UNWINDER_H
#define ACCOUNTD_ELF_UNWINDER_H

#include "model/loaded_module.h"
#include "target/target.h"

enum { UNWINDER_MAX_REGISTERS = 32 };

struct unwinder_start {
	uint64_t pc;
	/*
	 * In DWARF's order. x86-64 has 16: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15. arm64
	 * has 32: x0 to x30, and sp.
	 */
	uint64_t registers[UNWINDER_MAX_REGISTERS];
	unsigned register_count;
	bool (*read_word)(void *context, uint64_t address, uint64_t *word);
	void *context;
};

struct unwinder_frame {
	uint64_t pc;	/* a return address, unless is_exact */
	bool is_exact;	/* the instruction itself: the first frame, or one that a signal stopped */
	bool has_table; /* else the frames after it were guessed from frame pointers */
	bool is_signal; /* the kernel pushed it to run a signal handler */
	bool is_root;	/* its table says that nothing called it, so the stack is whole */
};

struct unwinder;

struct unwinder *unwinder_new(struct target *target);
void unwinder_free(struct unwinder *unwinder); /* NULL is fine */

/* Gives it the target's mappings (struct mapping). It keeps the files that are still there. */
void unwinder_set_maps(struct unwinder *unwinder, GArray *maps);

/* Reads every file's tables now. Otherwise the first walk through each file does, and is slow. */
void unwinder_load_tables(struct unwinder *unwinder);

/* Fills the frames, innermost first, and returns how many. */
size_t unwinder_walk(struct unwinder *unwinder, const struct unwinder_start *start,
		     struct unwinder_frame *frames, size_t max_frames);

/* Describes, for the symboliser, the file whose code is at an address. False if there is none. */
bool unwinder_find_module(struct unwinder *unwinder, uint64_t address, struct loaded_module *found);

/* An address within the frame's instruction, by which to name it. */
static inline uint64_t unwinder_frame_address(const struct unwinder_frame *frame)
{
	return frame->pc - !frame->is_exact;
}

#endif
