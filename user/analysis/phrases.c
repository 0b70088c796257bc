#include "analysis/phrases.h"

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

struct phrase phrase_site(const struct site *site)
{
	g_autofree char *title = site_title(site);
	struct phrase phrase;

	text_copy(phrase.text, SITE_TITLE_BYTES, title, -1);
	return phrase;
}

struct phrase phrase_shim_advice(const struct process *process, const char *wanted)
{
	const char *step = advice_on_shim(process);

	return step ? phrase_of("%s, %s.", wanted, step) : phrase_of("%s", "");
}
