#include "sources/sites/jit_hint.h"

#include <string.h>

#include "elf/names.h"

enum { NOTABLE_BYTES = 8 << 20 };

/* Whether a stack comes to such a frame before it comes to a function of the program's. */
static bool is_hidden(const struct site *site, bool by_interpreter)
{
	for (unsigned i = 0; i < site->frames->len; i++) {
		const struct frame *frame = &g_array_index(site->frames, struct frame, i);

		if (frame_is_unnamed(frame) ||
		    (by_interpreter && names_is_interpreter(frame->function)))
			return true;
		if (frame_is_script(frame) && !names_is_runtime(frame->file ?: frame->function))
			return false;
	}
	return false;
}

static bool hides_much(const struct sites *sites, bool by_interpreter)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		if (site->live_bytes >= NOTABLE_BYTES && is_hidden(site, by_interpreter))
			return true;
	}
	return false;
}

static bool has_frame_in(const struct sites *sites, const char *module)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const GArray *frames = g_array_index(sites->list, struct site, i).frames;

		for (unsigned at = 0; at < frames->len; at++) {
			if (strstr(g_array_index(frames, struct frame, at).module ?: "", module))
				return true;
		}
	}
	return false;
}

void jit_hint_update(struct process *process)
{
	const struct sites *sites = process->sites;

	/* No flag names the methods that HotSpot interprets. */
	if (hides_much(sites, false) && has_frame_in(sites, "/libjvm.so"))
		process_warn(process, "jit-frames", WARNING_NOTE,
			     "Its stacks lack the names of Java methods. Start it with "
			     "-XX:+PreserveFramePointer, and once it is warm run 'jcmd PID "
			     "Compiler.perfmap' (Java 16 or later).");
	else if (hides_much(sites, true) &&
		 (has_frame_in(sites, "/bin/node") || has_frame_in(sites, "/libnode.so")))
		process_warn(process, "jit-frames", WARNING_NOTE,
			     "Its stacks lack the names of JavaScript functions. Start it with "
			     "--perf-basic-prof --interpreted-frames-native-stack.");
	else
		process_unwarn(process, "jit-frames");
}
