#include "base/text.h"

#include <string.h>

char *text_clean(const char *raw, ssize_t max_bytes)
{
	size_t length = max_bytes < 0 ? strlen(raw) : strnlen(raw, max_bytes);
	char *text = g_utf8_make_valid(raw, length);
	char *out = text;

	for (const char *in = text; *in;) {
		gunichar c = g_utf8_get_char(in);

		in = g_utf8_next_char(in);
		if (g_unichar_iscntrl(c) || g_unichar_type(c) == G_UNICODE_FORMAT)
			c = '?';
		out += g_unichar_to_utf8(c, out);
	}
	*out = '\0';
	return text;
}

void text_copy(char *out, size_t out_bytes, const char *raw, ssize_t max_bytes)
{
	g_autofree char *clean = text_clean(raw, max_bytes);
	const char *end;

	g_strlcpy(out, clean, out_bytes);
	g_utf8_validate(out, -1, &end);
	out[end - out] = '\0';
}

char *text_fit_for_xml(const char *clean)
{
	GString *text = g_string_new(clean);

	g_string_replace(text, "\xef\xbf\xbe", "?", 0);
	g_string_replace(text, "\xef\xbf\xbf", "?", 0);
	return g_string_free(text, FALSE);
}

void text_wrap(GString *out, const char *prefix, const char *text, int columns)
{
	int indent = (int)g_utf8_strlen(prefix, -1);
	int room = MAX(columns - indent, 1);

	for (; *text; prefix = NULL) {
		const char *end = text + strlen(text);

		if (g_utf8_strlen(text, -1) > room) {
			const char *limit = g_utf8_offset_to_pointer(text, room);
			const char *space = memrchr(text + 1, ' ', limit - text);

			end = space ? space : limit;
		}
		g_string_append_printf(out, "%*s%.*s\n", indent, prefix ? prefix : "",
				       (int)(end - text), text);
		text = end + strspn(end, " ");
	}
}
