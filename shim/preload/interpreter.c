#include "preload/interpreter.h"

#include <dlfcn.h>
#include <string.h>

#include "preload/loader.h"
#include "preload/next.h"
#include "python.h"
#include "sites/modules.h"
#include "sites/stacks.h"
#include "state/settings.h"

/* What the loader allocates for the shim is not the program's, so those calls are only forwarded.
 */
static const struct link_map *open_uncounted(const char *path)
{
	__typeof__(dlopen) *open = loader_find("dlopen");
	__typeof__(dlerror) *take_error = loader_find("dlerror");
	bool has_fast_path = !settings.light && !settings.paused, nested = self.forwarding;

	if (!open || !take_error)
		return NULL;

	struct thread_counts *thread = has_fast_path ? thread_enter(false) : NULL;

	self.forwarding = true;

	/* A handle is a struct link_map. */
	const struct link_map *library = open(path, RTLD_NOW);

	/* The program must not find this error. The second call frees its text. */
	if (!library && take_error())
		take_error();
	self.forwarding = nested;
	if (has_fast_path)
		thread_leave(thread, 0, (struct movement){ 0 });
	return library;
}

static const struct python_reader *open_reader(const char *path)
{
	const char *shim = symbols_shim()->l_name;
	char beside[512];
	size_t folder = strlen(shim);

	while (folder && shim[folder - 1] != '/')
		folder--;
	if (!path && folder && folder + sizeof(PYTHON_LIBRARY) <= sizeof(beside)) {
		publish_text(beside, folder + 1, shim);
		publish_text(beside + folder, sizeof(PYTHON_LIBRARY), PYTHON_LIBRARY);
		path = beside;
	}
	if (!path || kernel_confined())
		return NULL;
	return symbols_address(open_uncounted(path), PYTHON_ENTRY);
}

void interpreter_attach(const struct link_map *module, const char *path)
{
	if (!symbols_entry(module, PYTHON_EVAL) || !life_ready())
		return;

	const struct python_reader *reader = stacks_python ?: open_reader(path);
	const struct python_host host = {
		.unwind_stack = unwind_stack,
		.stacks_intern = stacks_intern,
		.kernel_can_read = kernel_can_read,
		.kernel_now_ns = kernel_now_ns,
		.find_object = libc.find_object,
		.symbols_entry = (void *)symbols_entry,
		.executable = modules_executable,
		.segment_id = &published->id,
	};

	published->python = settings.python =
		reader ? reader->attach(&host, module) : FORMAT_PYTHON_NO_READER;
	store_release(&stacks_python, reader);
}

void interpreter_find(const char *path)
{
	interpreter_attach(symbols_definer(symbols_executable(), PYTHON_EVAL), path);
}
