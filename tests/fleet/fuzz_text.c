/* The text that users and targets give: sizes, durations, percentages and names. */
#include <glib.h>
#include <stdint.h>

#include "base/text.h"
#include "base/units.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autofree char *clean = text_clean((const char *)data, (ssize_t)size);
	char cut[16];
	int64_t bytes;
	double value;

	g_assert(g_utf8_validate(clean, -1, NULL));
	for (const char *at = clean; *at; at = g_utf8_next_char(at))
		g_assert(!g_unichar_iscntrl(g_utf8_get_char(at)));
	text_copy(cut, sizeof(cut), text, -1);
	g_assert(g_utf8_validate(cut, -1, NULL) && g_str_has_prefix(clean, cut));

	if (units_parse_size(text, &bytes) == 0)
		g_assert(bytes >= 0 && units_bytes(bytes).text[0] != '-');
	if (units_parse_duration(text, &value) == 0)
		g_assert(value >= 0 && units_seconds(value).text[0] != '-');
	if (units_parse_percent(text, &value) == 0)
		g_assert(value >= 0);
	return 0;
}
