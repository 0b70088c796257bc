/*
 * reader: the entry of libaccountd-python.so. It merges a thread's Python frames into its native
 * stack, and leaves out the interpreter's own, so that one line of Python is one site:
 *
 *   native                        Python        merged
 *   png_create (libpng)                         png_create
 *   cfunction_call (python3)
 *   _PyEval_EvalFrameDefault      load, main    load, main
 *   PyEval_EvalCode (python3)
 *   __libc_start_main                           __libc_start_main
 */
#include <string.h>

#include "base/libc.h"
#include "python/traceback.h"

enum {
	NATIVE_FRAMES = 2 * FORMAT_FRAMES,
	EVAL_CALLERS = 16,
	FIRST_WITH_TLS = 15, /* the release that keeps the thread's state in dynamic TLS */
};

/* Written before is_attached is set, and again only after that interpreter was unloaded. */
static struct interpreter interpreter;
static struct {
	const struct link_map *map;
	const void
		*dynamic; /* identifies it: before glibc 2.35, find_object() gives a copy of map */
	uintptr_t eval_start, eval_bytes;
	uintptr_t (*this_thread)(void);
	int (*is_finalizing)(void);
	bool is_only_python; /* it is not a program that has the interpreter linked into it */
} module;
static bool is_attached;

struct native_stack {
	size_t depth;
	uint64_t frames[NATIVE_FRAMES];
	uintptr_t stack_pointers[NATIVE_FRAMES];
};

static bool find_module(struct libc_object *found)
{
	return load_acquire(&is_attached) &&
	       interpreter.host.find_object((void *)module.eval_start, found) == 0 &&
	       found->link_map && found->link_map->l_ld == module.dynamic;
}

static uintptr_t address_of(const char *name)
{
	const Elf64_Sym *symbol = interpreter.host.symbols_entry(module.map, name);

	return symbol ? module.map->l_addr + symbol->st_value : 0;
}

/* Before 3.11 there is no Py_Version, so a release is known by a function that it added. */
static const struct python_layout *find_layout(void)
{
	const unsigned long *version = (const void *)address_of("Py_Version");
	const struct python_layout *layout = python_layout_of(version ? (*version >> 16) - 0x300
							      : address_of("Py_NewRef")	      ? 10
							      : address_of("PyFrame_GetCode") ? 9
											      : 0);
	const size_t *code_size = (const void *)(interpreter.code_type + TYPE_BASIC_SIZE);

	/* A free-threaded build, for one, has other objects. */
	return layout && interpreter.code_type && *code_size == layout->code.basic_size ? layout
											: NULL;
}

static bool is_named_python(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	return strncmp(name, "python", strlen("python")) == 0 ||
	       strncmp(name, "libpython", strlen("libpython")) == 0;
}

/* An executable that names a library's variable has a copy of it, which is the one in use. */
static uintptr_t address_of_type(const char *name)
{
	const struct link_map *executable = module.map;

	while (executable->l_prev)
		executable = executable->l_prev;

	const Elf64_Sym *copy = interpreter.host.symbols_entry(executable, name);

	return copy ? executable->l_addr + copy->st_value : address_of(name);
}

static enum format_python attach(const struct python_host *host, const struct link_map *map)
{
	const Elf64_Sym *eval = host->symbols_entry(map, PYTHON_EVAL);
	struct libc_object found;

	if (module.map != map && find_module(&found))
		return FORMAT_PYTHON_READ;
	store_release(&is_attached, false);
	interpreter.host = *host;
	module.map = map;
	module.dynamic = map->l_ld;
	module.eval_start = map->l_addr + eval->st_value;
	module.eval_bytes = eval->st_size;
	module.this_thread = (void *)address_of("PyGILState_GetThisThreadState");
	module.is_finalizing =
		(void *)(address_of("Py_IsFinalizing") ?: address_of("_Py_IsFinalizing"));
	module.is_only_python = is_named_python(map->l_name[0] ? map->l_name : host->executable);
	interpreter.code_type = address_of_type("PyCode_Type");
	interpreter.string_type = address_of_type("PyUnicode_Type");
	interpreter.bytes_type = address_of_type("PyBytes_Type");
	interpreter.layout = find_layout();
	if (!interpreter.layout || !module.this_thread || !module.is_finalizing)
		return FORMAT_PYTHON_UNKNOWN;
	store_release(&is_attached, true);
	return FORMAT_PYTHON_READ;
}

/*
 * Reaching dynamic TLS may allocate. But the loader may be extending that very TLS, and an
 * allocator that calls mmap() may hold its own locks. glibc's does not call it through the shim.
 */
static bool may_allocate(const struct native_stack *native)
{
	struct libc_object found;

	if (!native->depth)
		return false;
	if (interpreter.host.find_object((void *)native->frames[0], &found) != 0 || !found.link_map)
		return true;
	return found.link_map->l_addr != getauxval(AT_BASE) &&
	       (!interpreter.host.symbols_entry(found.link_map, "malloc") ||
		interpreter.host.symbols_entry(found.link_map, "gnu_get_libc_version"));
}

/* The caller's PyThreadState, or 0 if it has none that is safe to ask for. */
static uintptr_t find_thread(const struct native_stack *native)
{
	if (interpreter.layout->minor >= FIRST_WITH_TLS && !may_allocate(native))
		return 0;
	/* At the end, one thread frees the states of the others. */
	return module.is_finalizing() ? 0 : module.this_thread();
}

/*
 * The compiler moves the cold parts of the interpreter's loop outside its symbol. Such a frame is
 * known by its caller, which was seen calling the loop before.
 */
static bool is_eval(const struct native_stack *native, size_t index)
{
	static uint64_t callers[EVAL_CALLERS];
	bool inside = native->frames[index] - 1 - module.eval_start < module.eval_bytes;

	for (size_t i = 0; index + 1 < native->depth && i < EVAL_CALLERS; i++) {
		if (inside)
			change(&callers[i], 0, native->frames[index + 1]);
		if (load_relaxed(&callers[i]) == native->frames[index + 1])
			return true;
	}
	return inside;
}

/* 3.9 leaves no mark on the native stack, but calls the loop once for each frame. */
static void place_by_counting(const struct native_stack *native, struct python_frame *python,
			      size_t count)
{
	size_t placed = 0;

	for (size_t i = 0; i < native->depth && placed < count; i++) {
		if (is_eval(native, i))
			python[placed++].native_place = native->stack_pointers[i];
	}
	while (placed < count)
		python[placed++].native_place = UINTPTR_MAX;
}

static size_t merge(const struct native_stack *native, const struct python_frame *python,
		    size_t count, const struct libc_object *own, uint64_t *frames)
{
	size_t depth = 0, taken = 0;

	for (size_t i = 0; i < native->depth && depth < FORMAT_FRAMES; i++) {
		/* Where the last frame ends is not known. */
		uintptr_t end = i + 1 < native->depth ? native->stack_pointers[i + 1] : 0;
		bool is_own = module.is_only_python && native->frames[i] > (uintptr_t)own->start &&
			      native->frames[i] <= (uintptr_t)own->end;

		while (taken < count && python[taken].native_place < end && depth < FORMAT_FRAMES)
			frames[depth++] = FORMAT_SCRIPT_FRAME | python[taken++].id;
		if (!is_own && depth < FORMAT_FRAMES)
			frames[depth++] = native->frames[i];
	}
	while (taken < count && depth < FORMAT_FRAMES)
		frames[depth++] = FORMAT_SCRIPT_FRAME | python[taken++].id;
	return depth;
}

static size_t unwind(const struct unwind_caller *caller, uint64_t *frames)
{
	struct python_frame python[FORMAT_FRAMES];
	struct native_stack native;
	struct libc_object own;

	native.depth = interpreter.host.unwind_stack(caller, native.frames, native.stack_pointers,
						     NATIVE_FRAMES);

	uintptr_t thread = find_module(&own) ? find_thread(&native) : 0;
	size_t count = thread ? python_traceback(&interpreter, thread, python) : 0;

	if (!count) {
		count = native.depth < FORMAT_FRAMES ? native.depth : FORMAT_FRAMES;
		memcpy(frames, native.frames, count * sizeof(*frames));
		return count;
	}
	if (interpreter.layout->minor == 9)
		place_by_counting(&native, python, count);
	return merge(&native, python, count, &own, frames);
}

EXPORT const struct python_reader accountd_python_v1 = { attach, unwind };
