#include "gate/userfile.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

#include "base/diag.h"

enum { MAX_MIB = 4, MAX_BYTES = MAX_MIB << 20 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

char *userfile_read(const char *path, const char *what)
{
	g_autoptr(GString) buffer = g_string_sized_new(MAX_BYTES + 1);
	char *text = buffer->str;
	FILE *file = fopen(path, "re");
	size_t length = file ? fread(text, 1, MAX_BYTES + 1, file) : 0;
	int err = !file || ferror(file) ? errno : 0;

	if (file)
		fclose(file);
	if (err) {
		diag_error("cannot read the %s %s: %s", what, path, strerror(err));
		return NULL;
	}
	if (length > MAX_BYTES) {
		diag_error("the %s %s is larger than the limit of %d MiB", what, path, MAX_MIB);
		return NULL;
	}
	if (memchr(text, '\0', length)) {
		diag_error("the %s %s is not UTF-8 text", what, path);
		diag_hint("if it is UTF-16, save it again as UTF-8");
		return NULL;
	}
	text[length] = '\0';
	return g_strdup(text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0));
}
