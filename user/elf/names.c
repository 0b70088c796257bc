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
	"|^_*pool_(alloc(_nocache)?|get_from_os(_noinc)?)$"
	"|^(ngx|apr|g_slice)_p?n?alloc0?$|^_?sds(try)?(new|dup|empty|from|MakeRoom|cat|grow)"
	"|^__wrap_|^accountd(_|::)|^operator new|^(std|__gnu_cxx)::"
	"|^(__rustc(\\[\\w+\\])?::)?__(rust|rdl|rg)_|^<?(alloc|core|std|hashbrown)::"
	"| as core::alloc::(global::GlobalAlloc|Allocator)>::"
	/* HotSpot's, V8's and Node's, and the one behind cgo's C.malloc */
	"|^(os::(malloc|realloc|strdup\\w*)|(Re)?[aA]llocateHeap|resource_(re)?allocate_bytes"
	"|Arena::(grow|Arealloc|Amalloc\\w*)|ChunkPool::allocate\\w*|\\w+(<.*>)?::operator "
	"new.*)\\("
	"|^v8::(base|internal)::(Malloc|Calloc|Realloc|AllocWithRetry|Malloced::)"
	"|ArrayBufferAllocator::(Allocate|Reallocate)|^node::Unchecked(Malloc|Calloc|Realloc)"
	/* Arrow's pools and buffers */
	"|^arrow::(memory_pool::|\\w*MemoryPool\\w*[<:]|PoolBuffer::|BufferBuilder::"
	"|Allocate\\w*(Buffer|Bitmap)\\()"
	"|^_cgo_\\w+_Cfunc__Cmalloc$";

static const char wrapper_paths[] = "/include/c\\+\\+/|/library/(alloc|core|std)/src/"
				    "|/(libc|libstdc\\+\\+|libc\\+\\+|ld-linux[^/]*)\\.so[.0-9]*$";

static const char runtime_paths[] =
	/* CPython, and its standard library in C and in Python */
	"/(lib)?python3?[.0-9]*d?(\\.so[.0-9]*)?$|/libffi\\.so[.0-9]*$|^<frozen "
	"|/lib(64)?/python3[.0-9]*/(?!(site|dist)-packages/)"
	/* The JVM and the JDK. A method has no file, so its name is matched. */
	"|/lib(jvm|java|nio|zip|jli)\\.so$|^(java|javax|jdk|sun|com\\.sun)\\.[^/]*$"
	/* Node and its own modules */
	"|/(node(js)?|libnode\\.so[.0-9]*)$|^node:|^\\(.*\\)$";

bool names_is_mangled(const char *symbol)
{
	return g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R");
}

/*
 * In a JNI name "_" parts the package, class and method, and "__" begins the arguments. The escapes
 * are "_1" for an underscore and "_0XXXX" for any other character: Java_a_B_00024C_do_1it is
 * a.B$C.do_it.
 */
static char *demangle_jni(const char *symbol)
{
	enum { CODE_DIGITS = 4 };
	GString *name = g_string_new(NULL);

	for (const char *at = symbol + strlen("Java_"); *at; at++) {
		if (*at != '_') {
			g_string_append_c(name, *at);
		} else if (at[1] == '1') {
			g_string_append_c(name, *at++);
		} else if (at[1] == '0' && strspn(at + 2, "0123456789abcdef") >= CODE_DIGITS) {
			g_autofree char *code = g_strndup(at + 2, CODE_DIGITS);

			g_string_append_unichar(name, (gunichar)strtoul(code, NULL, 16));
			at += 1 + CODE_DIGITS;
		} else if (at[1] == '_' && at[2] != '0' && at[2] != '1') {
			break;
		} else {
			g_string_append_c(name, '.');
		}
	}
	return g_string_free(name, !strchr(name->str, '.'));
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
	g_autofree char *java = g_str_has_prefix(bare, "Java_") ? demangle_jni(bare) : NULL;
	char *name = text_clean(demangled ?: java ?: bare, NAME_MAX_BYTES);

	free(demangled);
	return name;
}

/* The first that matches gives the function, and perhaps the file. */
static const char jit_names[] =
	/* V8: "JS:*load /app/main.js:3:14". The place is where the function begins. */
	"^(?|(?:JS|LazyCompile|Function|Script|Eval):[~^+*]?'?(.*?) "
	"((?:/|\\w+:).*?|\\S*?)(?::\\d+){0,2}$"
	/* HotSpot: "void shop.Cart.add(int)" */
	"|\\S+ (\\S+\\.[^\\s(]+)\\(.*\\)$"
	")";

void names_split_jit(const char *entry, char **function, char **file)
{
	static GRegex *regex;
	g_autofree char *clean = text_clean(entry, NAME_MAX_BYTES);
	g_autoptr(GMatchInfo) match = NULL;

	if (g_once_init_enter(&regex))
		g_once_init_leave(&regex, g_regex_new(jit_names, 0, 0, NULL));
	*file = NULL;
	if (!g_regex_match(regex, clean, 0, &match)) {
		/* The brackets mark what is no function of the program's, such as a stub. */
		*function = g_strdup_printf("(%s)", clean);
		return;
	}
	*function = g_match_info_fetch(match, 1);
	*file = g_match_info_fetch(match, 2);
	if (*file && !**file)
		g_clear_pointer(file, g_free);
	if (!**function) {
		g_free(*function);
		*function = g_strdup("<anonymous>");
	}
}

bool names_is_interpreter(const char *function)
{
	return function && (strcmp(function, "(Interpreter)") == 0 ||
			    strstr(function, "InterpreterEntryTrampoline"));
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
