#include "elf/names.h"

#define HAVE_DECL_BASENAME 1 /* or libiberty declares another */
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { NAME_MAX_BYTES = 1024 };

static const char wrapper_functions[] =
	/* xmalloc, ztrymalloc_usable, g_malloc0_n, CRYPTO_zalloc, PyMem_RawRealloc */
	"^_*([[:alnum:]]+_)?(?i:[a-z]{0,7}([mcz]alloc|realloc(array)?|memalign|strn?dup|memdup2?))"
	"0?"
	"(_(n|usable|internal|with_flags|no_tcache|printf|vprintf))*$"
	"|^(ngx|apr|g_slice)_p?n?alloc0?$|^_?sds(try)?(new|dup|empty|from|MakeRoom|cat|grow)"
	"|^__wrap_|^accountd(_|::)|^operator new|^(std|__gnu_cxx)::"
	"|^(__rustc(\\[\\w+\\])?::)?__(rust|rdl|rg)_|^<?(alloc|core|std|hashbrown)::"
	"| as core::alloc::(global::GlobalAlloc|Allocator)>::";

static const char wrapper_paths[] = "/include/c\\+\\+/|/library/(alloc|core|std)/src/"
				    "|/(libc|libstdc\\+\\+|libc\\+\\+|ld-linux[^/]*)\\.so[.0-9]*$";

static const char runtime_paths[] =
	/* CPython, and its standard library in C and in Python */
	"/(lib)?python3?[.0-9]*d?(\\.so[.0-9]*)?$|/libffi\\.so[.0-9]*$|^<frozen "
	"|/lib(64)?/python3[.0-9]*/(?!(site|dist)-packages/)";

bool names_is_mangled(const char *symbol)
{
	return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}

char *names_readable(const char *symbol)
{
	static const char *const suffixes[] = { ".cold",      ".constprop.", ".isra.", ".llvm.",
						".lto_priv.", ".part.",	     "@" };
	g_autofree char *bare = g_strndup(symbol, strnlen(symbol, 4 * NAME_MAX_BYTES));

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		char *suffix = strstr(bare, suffixes[i]);

		/* An old Rust name writes "::" as "..". */
		if (suffix && suffix > bare && suffix[-1] != '.')
			*suffix = '\0';
	}

	char *demangled = cplus_demangle(bare, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
	char *name = text_clean(demangled ? demangled : bare, NAME_MAX_BYTES);

	free(demangled);
	return name;
}

static bool matches(GRegex **compiled, const char *pattern, const char *text)
{
	if (g_once_init_enter(compiled))
		g_once_init_leave(compiled, g_regex_new(pattern, 0, 0, NULL));
	return text && g_regex_match(*compiled, text, 0, NULL);
}

bool names_is_wrapper(const struct frame *frame)
{
	static GRegex *functions, *paths;

	return matches(&functions, wrapper_functions, frame->function) ||
	       matches(&paths, wrapper_paths, frame->file) ||
	       matches(&paths, wrapper_paths, frame->module);
}

bool names_is_runtime(const char *path)
{
	static GRegex *paths;

	return matches(&paths, runtime_paths, path);
}
