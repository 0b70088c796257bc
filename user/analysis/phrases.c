#include "analysis/phrases.h"

#include <string.h>

#include "allocators/advice.h"
#include "base/text.h"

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
			 figure_known(to_bytes) ? ", to " : "",
			 figure_known(to_bytes) ? units_bytes(to_bytes).text : "");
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

/* Code in a library is seldom the reader's to fix, but the call into it is. */
static const struct frame *call_into_library(const struct site *site)
{
	const struct frame *frames = (const struct frame *)site->frames->data;
	unsigned caller = site_caller(site);

	if (!site->frames->len || !frames[caller].module || !strstr(frames[caller].module, ".so"))
		return NULL;
	for (unsigned i = caller + 1; i < site->frames->len; i++) {
		if (g_strcmp0(frames[i].module, frames[caller].module) != 0)
			return frames[i].function &&
					       !strstr(frames[i].module ? frames[i].module : "",
						       "/libc.so")
				       ? &frames[i]
				       : NULL;
	}
	return NULL;
}

struct phrase phrase_site(const struct site *site)
{
	const struct frame *call = site_script_caller(site) ?: call_into_library(site);
	g_autofree char *title = site_title(site), *outer = call ? frame_title(call) : NULL;
	struct phrase phrase;

	text_copy(phrase.text, SITE_TITLE_BYTES,
		  call ? phrase_of("%s under %s", title, outer).text : title, -1);
	return phrase;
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
