#include "sites/unwind.h"

#include <unwind.h>

/* text.ld gathers the shim's code into one section, whose ends the linker names. */
extern INTERNAL const char __start_accountd_text[], __stop_accountd_text[];

struct trace {
	uint64_t *frames;
	size_t depth;
	size_t max_depth;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
	struct trace *trace = argument;
	uintptr_t address = _Unwind_GetIP(context);

	if (address > (uintptr_t)__start_accountd_text &&
	    address <= (uintptr_t)__stop_accountd_text)
		return _URC_NO_REASON;
	if (address)
		trace->frames[trace->depth++] = address;
	return address && trace->depth < trace->max_depth ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t unwind_stack(uint64_t *frames, size_t max_depth)
{
	struct trace trace = { .frames = frames, .max_depth = max_depth };

	_Unwind_Backtrace(add_frame, &trace);
	return trace.depth;
}
