#include "sources/sites/script_hint.h"

#include <string.h>

#include "allocators/advice.h"
#include "elf/names.h"
#include "shim/python.h"

enum { NOTABLE_BYTES = 8 << 20 };

static bool hides_java(const struct frame *frame)
{
	/* No flag names the methods that HotSpot interprets. */
	return frame_is_unnamed(frame);
}

static bool hides_javascript(const struct frame *frame)
{
	return frame_is_unnamed(frame) ||
	       (names_is_interpreter(frame->function) && !frame->wrapper);
}

/* In a stripped V8, such as Debian's, only the call into JavaScript has a name. */
static bool calls_javascript(const struct frame *frame)
{
	return frame->function &&
	       g_str_has_prefix(frame->function, "v8::internal::Execution::Call(");
}

static bool hides_python(const struct frame *frame)
{
	return g_strcmp0(frame->function, PYTHON_EVAL) == 0;
}

/* Whether a large site's stack comes to such a frame before any function of the program's. */
static bool hides_much(const struct sites *sites, bool (*hides)(const struct frame *frame))
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const struct site *site = &g_array_index(sites->list, struct site, i);

		for (unsigned at = 0; site->live_bytes >= NOTABLE_BYTES && at < site->frames->len;
		     at++) {
			const struct frame *frame = &g_array_index(site->frames, struct frame, at);

			if (hides(frame))
				return true;
			if (frame_is_script(frame) &&
			    !names_is_runtime(frame->file ?: frame->function))
				break;
		}
	}
	return false;
}

/* A NULL module asks for a script's frame. */
static bool has_frame_in(const struct sites *sites, const char *module)
{
	for (unsigned i = 0; i < sites->list->len; i++) {
		const GArray *frames = g_array_index(sites->list, struct site, i).frames;

		for (unsigned at = 0; at < frames->len; at++) {
			const struct frame *frame = &g_array_index(frames, struct frame, at);

			if (module ? strstr(frame->module ?: "", module) != NULL
				   : frame_is_script(frame))
				return true;
		}
	}
	return false;
}

void script_hint_update(struct process *process)
{
	const struct sites *sites = process->sites;

	if (hides_much(sites, hides_java) && has_frame_in(sites, "/libjvm.so"))
		process_warn(process, "script-frames", WARNING_NOTE,
			     "Its stacks lack the names of Java methods. Start it with "
			     "-XX:+PreserveFramePointer, and once it is warm run 'jcmd PID "
			     "Compiler.perfmap' (Java 16 or later).");
	else if ((hides_much(sites, hides_javascript) ||
		  (hides_much(sites, calls_javascript) && !has_frame_in(sites, NULL))) &&
		 (has_frame_in(sites, "/bin/node") || has_frame_in(sites, "/libnode.so")))
		process_warn(process, "script-frames", WARNING_NOTE,
			     "Its stacks lack the names of JavaScript functions. Start it with "
			     "--perf-basic-prof --interpreted-frames-native-stack.");
	else if (!process->segment && hides_much(sites, hides_python))
		process_warn(process, "script-frames", WARNING_NOTE,
			     "Its stacks lack Python's frames, which only the shim reads. %s it "
			     "under 'accountd run'.",
			     advice_offers_injection(process) ? "Add --inject, or start" : "Start");
	else
		process_unwarn(process, "script-frames");
}
