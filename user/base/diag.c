#include "base/diag.h"

#include <glib.h>
#include <stdio.h>

#include "base/text.h"

static bool is_verbose; /* set before any thread starts */

__attribute__((format(printf, 2, 0))) static void print(const char *prefix, const char *format,
							va_list args)
{
	g_autofree char *raw = g_strdup_vprintf(format, args);
	g_autofree char *clean = text_clean(g_strchomp(raw), -1);

	fprintf(stderr, "%s%s\n", prefix, clean);
}

void diag_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print("accountd: ", format, args);
	va_end(args);
}

void diag_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print("accountd: warning: ", format, args);
	va_end(args);
}

void diag_hint(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print("  hint: ", format, args);
	va_end(args);
}

void diag_verbose(const char *format, ...)
{
	va_list args;

	if (!is_verbose)
		return;
	va_start(args, format);
	print("accountd: ", format, args);
	va_end(args);
}

void diag_set_verbose(bool verbose)
{
	is_verbose = verbose;
}
