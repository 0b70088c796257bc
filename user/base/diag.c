#include "base/diag.h"

#include <glib.h>
#include <stdio.h>

#include "base/text.h"

static bool is_verbose; /* set before any thread starts */

void diag_print(const char *prefix, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	g_autofree char *raw = g_strdup_vprintf(format, args);
	va_end(args);

	g_autofree char *clean = text_clean(g_strchomp(raw), -1);

	if (prefix || is_verbose)
		fprintf(stderr, "%s%s\n", prefix ? prefix : "accountd: ", clean);
}

void diag_set_verbose(bool verbose)
{
	is_verbose = verbose;
}
