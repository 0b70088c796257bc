#include "base/text.h"

#include <string.h>

enum { PARAGRAPH_COLUMNS = 100 }; /* in a file or a pipe */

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

static int character_width(const char *text)
{
	gunichar c = g_utf8_get_char(text);

	return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

int text_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += character_width(text);
	return width;
}

const char *text_fit(const char *text, int width)
{
	while (*text && (width -= character_width(text)) >= 0)
		text = g_utf8_next_char(text);
	return text;
}

void text_wrap(GString *out, const char *prefix, const char *text, int columns)
{
	int indent = text_width(prefix);
	int room = MAX((columns ? columns : PARAGRAPH_COLUMNS) - indent, 2);

	for (; *text; prefix = "") {
		const char *end = text_fit(text, room);
		const char *space = *end ? memrchr(text + 1, ' ', end - text) : end;

		end = space ? space : columns ? end : strchrnul(end, ' ');
		g_string_append_printf(out, "%s%*s%.*s\n", prefix, indent - text_width(prefix), "",
				       (int)(end - text), text);
		text = end + strspn(end, " ");
	}
}

void text_row(struct text_table table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *row = g_strdup_vprintf(format, args);
	va_end(args);

	g_auto(GStrv) cells = g_strsplit(row, "\t", -1);
	int used = 0, left = 0; /* the width of the line so far, and where the next column starts */

	for (char **cell = cells; *cell; cell++) {
		int width = *table.widths ? *table.widths++ : 0, length = text_width(*cell);
		int padding = width > 0 ? width - length : width == 0;
		int start = MAX(left + padding, used + (used > 0));

		left += ABS(width) + 1;
		if (!length)
			continue;
		if (table.columns && start + length > table.columns) {
			g_autofree char *rest = g_strjoinv("  ", cell);
			g_autofree char *indent = g_strnfill(used ? 6 : strspn(rest, " "), ' ');

			g_string_append(table.out, used ? "\n" : "");
			text_wrap(table.out, indent, g_strstrip(rest), table.columns);
			return;
		}
		g_string_append_printf(table.out, "%*s%s", start - used, "", *cell);
		used = start + length;
	}
	g_string_append_c(table.out, '\n');
}
