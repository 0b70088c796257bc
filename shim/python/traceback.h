/*
 * traceback: reads the calling thread's Python frames, from inside an allocation.
 *
 * It needs no GIL, since a thread's frames change only while that thread runs them. But it may
 * find one half built or half destroyed, so it checks each object's type, and reads a page
 * only if the kernel said within the last millisecond that it can. It takes no lock, allocates
 * nothing, and writes to no object.
 */
#ifndef ACCOUNTD_PYTHON_TRACEBACK_H
#define ACCOUNTD_PYTHON_TRACEBACK_H

#include "python.h"
#include "python/layout.h"

struct interpreter {
	struct python_host host;
	const struct python_layout *layout;
	uintptr_t code_type, string_type, bytes_type;
};

struct python_frame {
	uint32_t id; /* of its FORMAT_STACK_SCRIPT_FRAME */
	/* An address in the native frame that runs it. It is 0 in 3.9, UINTPTR_MAX if unknown. */
	uintptr_t native_place;
};

/* Fills up to FORMAT_FRAMES from a PyThreadState, innermost first. Returns how many. */
size_t python_traceback(const struct interpreter *interpreter, uintptr_t thread,
			struct python_frame *frames);

#endif
