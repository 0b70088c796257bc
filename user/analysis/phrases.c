#include "analysis/phrases.h"

#include <math.h>
#include <string.h>

#include "allocators/advice.h"
#include "analysis/interpreters.h"
#include "base/text.h"
#include "elf/names.h"

enum { SITE_TITLE_BYTES = 140 };

struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list args;

	va_start(args, format);
	g_autofree char *text = g_strdup_vprintf(format, args);
	va_end(args);

	text_copy(phrase.text, sizeof(phrase.text), text, -1);
	return phrase;
}

struct phrase phrase_grew(struct growth growth, figure to_bytes)
{
	return phrase_of("grew by %s in %s (%s/s)%s%s", units_bytes(growth.bytes).text,
			 units_seconds(growth.span_s).text,
			 units_bytes((int64_t)MIN(growth.bytes_per_s, 1e18)).text,
			 !figure_known(to_bytes)	    ? ""
			 : to_bytes < growth.bytes / 10 * 9 ? ", and is now "
							    : ", to ",
			 figure_known(to_bytes) ? units_bytes(to_bytes).text : "");
}

bool look_is_outdated(double age_s, double bytes_per_s, int64_t bytes)
{
	return age_s > VERDICT_MIN_SPAN_S && age_s * bytes_per_s > (double)bytes / 4;
}

struct phrase phrase_age(const struct process *process, struct growth growth, int64_t bytes)
{
	double age_s = process_ledger_age_s(process);

	return look_is_outdated(age_s, growth.bytes_per_s, bytes)
		       ? phrase_of(" That was at a look %s earlier.", units_seconds(age_s).text)
		       : phrase_of("%s", "");
}

struct phrase phrase_share(const struct evidence *evidence, int64_t bytes)
{
	figure rss_bytes = evidence->is_current ? evidence->process->ledger->rss_bytes
						: evidence->process->now.rss_bytes;

	return phrase_of("%s (%.0f%% of RSS)", units_bytes(bytes).text,
			 100.0 * (double)bytes / (double)MAX(rss_bytes, MAX(bytes, 1)));
}

struct phrase phrase_count(int64_t count, const char *noun)
{
	return phrase_of("%s %s%s", units_count(count).text, noun, count == 1 ? "" : "s");
}

static const struct frame *caller_of(const struct site *site)
{
	return site->frames->len ? &g_array_index(site->frames, struct frame, site_caller(site))
				 : NULL;
}

/* A JNI method of the JDK, whose name has dots, says what the program asked for. */
static bool is_runtimes(const struct frame *frame)
{
	return frame->module && names_is_runtime(frame->module) &&
	       !(frame->function && g_str_has_prefix(frame->function, "java."));
}

bool site_is_runtimes(const struct site *site)
{
	return caller_of(site) && is_runtimes(caller_of(site));
}

/* Code in a library is seldom the reader's to fix, but the call into it is. */
static const struct frame *call_into_library(const struct site *site)
{
	const struct frame *frames = (const struct frame *)site->frames->data;
	unsigned caller = site_caller(site);

	if (!site->frames->len || !frames[caller].module || !strstr(frames[caller].module, ".so"))
		return NULL;
	for (unsigned i = caller + 1; i < site->frames->len; i++) {
		if (g_strcmp0(frames[i].module, frames[caller].module) != 0)
			return frames[i].function && !is_runtimes(&frames[i]) &&
					       !strstr(frames[i].module ? frames[i].module : "",
						       "/libc.so")
				       ? &frames[i]
				       : NULL;
	}
	return NULL;
}

static bool is_in_package(const struct frame *frame)
{
	return frame->file && frame_is_script(frame) &&
	       (strstr(frame->file, "/site-packages/") || strstr(frame->file, "/dist-packages/") ||
		strstr(frame->file, "/node_modules/"));
}

/* So is an installed package. A script in bin/ only launches a program that is itself one. */
const struct frame *site_outer_call(const struct site *site)
{
	const struct frame *frames = (const struct frame *)site->frames->data;
	const struct frame *script = site_script_caller(site);
	size_t inner = script ? (size_t)(script - frames) : site_caller(site);

	for (size_t i = inner; i < site->frames->len && is_in_package(&frames[inner]); i++) {
		if (frame_is_script(&frames[i]) && frames[i].file && !frames[i].wrapper &&
		    !is_in_package(&frames[i]) && !strstr(frames[i].file, "/bin/"))
			return &frames[i];
	}
	return script ?: call_into_library(site);
}

/* A stripped library allocates in many places, and the call into it says more than any of them. */
static bool is_named_by_library(const struct site *site)
{
	const struct frame *caller = caller_of(site);

	return caller && !caller->function && caller->module && site_outer_call(site);
}

bool site_is_nameless(const struct site *site)
{
	const struct frame *caller = caller_of(site);

	return caller && !caller->function && caller->module && !site_outer_call(site);
}

struct phrase phrase_site(const struct site *site)
{
	const struct frame *call = site_outer_call(site);
	g_autofree char *title = is_named_by_library(site)
					 ? g_path_get_basename(caller_of(site)->module)
					 : site_title(site);
	g_autofree char *outer = call ? frame_title(call) : NULL;
	struct phrase phrase;

	/* A title that is too long loses the outer call's place first. */
	if (call && strlen(title) + strlen(" under ") + strlen(outer) >= SITE_TITLE_BYTES &&
	    g_strrstr(outer, " ("))
		*g_strrstr(outer, " (") = '\0';

	struct phrase whole =
		call ? phrase_of("%s under %s", title, outer) : phrase_of("%s", title);

	text_copy(phrase.text, SITE_TITLE_BYTES, whole.text, -1);
	return strlen(whole.text) < SITE_TITLE_BYTES ? phrase : phrase_of("%s…", phrase.text);
}

static bool is_same_place(const struct frame *a, const struct frame *b)
{
	return a && b ? a->module == b->module && a->function == b->function &&
				a->line == b->line && (a->function || a->offset == b->offset)
		      : a == b;
}

struct site site_with_namesakes(const struct sites *sites, const struct site *site)
{
	const struct frame *caller = caller_of(site), *call = site_outer_call(site);
	bool by_library = is_named_by_library(site);
	struct site sum = *site;

	for (guint i = 0; caller && i < sites->list->len; i++) {
		const struct site *other = &g_array_index(sites->list, struct site, i);

		if (other == site || other->growth_bytes <= 0 ||
		    other->mapped_as != site->mapped_as ||
		    site_never_frees(other) != site_never_frees(site) ||
		    !(by_library && is_named_by_library(other)
			      ? caller->module == caller_of(other)->module
			      : is_same_place(caller, caller_of(other))) ||
		    !is_same_place(call, site_outer_call(other)))
			continue;
		if (__builtin_add_overflow(sum.live_bytes, other->live_bytes, &sum.live_bytes) ||
		    __builtin_add_overflow(sum.growth_bytes, other->growth_bytes,
					   &sum.growth_bytes))
			return *site;
		sum.error_bytes = (int64_t)MIN(
			hypot((double)sum.error_bytes, (double)other->error_bytes), 0x1p62);
	}
	return sum;
}

/* Where Python has no arenas, its objects are malloc's; and ZGC's heap is not anonymous. */
static bool has_unread_runtime_heap(const struct process *process)
{
	const char *name = process->runtime.name;

	return (g_str_equal(name, "node") &&
		!ledger_find_region(process->ledger, LEDGER_V8_HEAP)) ||
	       (g_str_equal(name, "go") && !ledger_find_region(process->ledger, LEDGER_GO_HEAP));
}

struct hint hint_of_region(const struct process *process, const struct ledger_region *region)
{
	if (!region || region->kind != LEDGER_ANONYMOUS)
		return (struct hint){ "", "" };
	if (g_str_equal(region->name, LEDGER_ANONYMOUS_CODE))
		return (struct hint){
			" That is machine code, as a JIT compiler writes it.",
			"Release what was compiled (a pattern, a closure, a module) "
			"with its own library's call: free() does not munmap its code."
		};
	if (g_str_equal(region->name, "[heap]"))
		return (struct hint){ " The program moves its break itself, past malloc.",
				      "Look for its calls of sbrk or brk, as in a pool or an "
				      "allocator of its own. No trim or allocator setting helps." };
	if (ledger_region_is_static(region))
		return (struct hint){ "", "Look for a large global array or pool in that file: "
					  "'nm -S --size-sort FILE' lists the largest last." };
	if (has_unread_runtime_heap(process))
		return (struct hint){ " That may be its runtime's heap, which is not told apart.",
				      "Look with the runtime's own heap profiler first. No trim or "
				      "allocator setting helps." };
	if (ledger_region_is_guarded(region))
		return (struct hint){
			" They lie above guard pages, as the stacks of coroutines do.",
			"If they are stacks of coroutines or fibers, keep only a few "
			"for reuse, and munmap the rest as each one ends."
		};
	if (process_is_locked(process) && region->bytes > region->mapped_bytes / 10 * 9)
		return (struct hint){ " It is locked, and so resident whether it is used or not.",
				      "Add MCL_ONFAULT to mlockall, so that only pages in use are "
				      "resident, or map less." };

	const struct interpreter_traits *interpreter =
		interpreter_of(process, sites_mapping(process->sites, MAPPED_ANONYMOUS,
						      region->growth_bytes_per_s > 0));

	if (interpreter && interpreter->own_heap)
		return (struct hint){ interpreter->own_heap, interpreter->remedy };
	return (struct hint){ "", "" };
}

struct phrase phrase_region(const struct ledger_region *region)
{
	int64_t count = MAX(region->count, 1);
	struct phrase fresh = { "" };

	if (region->count_growth > 0)
		fresh = phrase_of(" (%s of them new)",
				  units_count(MIN(region->count_growth, count)).text);
	if (g_str_equal(region->name, "anonymous"))
		return phrase_of("%s%s", phrase_count(count, "anonymous mapping").text, fresh.text);
	if (count == 1)
		return phrase_of("'%s'", region->name);
	return phrase_of(
		"%s of '%s'%s",
		phrase_count(count, region->kind == LEDGER_LIBRARY ? "load" : "mapping").text,
		region->name, fresh.text);
}

struct phrase phrase_shim_advice(const struct process *process, const char *wanted)
{
	const char *step = advice_on_shim(process);

	return step ? phrase_of("%s, %s.", wanted, step) : phrase_of("%s", "");
}

struct phrase phrase_injection_advice(const struct process *process)
{
	return phrase_of("'sudo accountd --pid %d --inject' shows which code allocates it, with no "
			 "restart.",
			 process->pid);
}
