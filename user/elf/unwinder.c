#include "elf/unwinder.h"

#include <elfutils/libdwfl.h>
#include <stdlib.h>
#include <unistd.h>

#include "elf/code.h"

struct unwinder {
	struct target *target;
	GArray *maps;
	Dwfl *dwfl;
	bool attached;

	/* The walk that is under way. */
	const struct unwinder_start *start;
	struct unwinder_frame *frames;
	size_t max_frames;
	size_t depth;
};

/* libdw takes over both the handle and the descriptor. The file is read, never mapped. */
static int open_module(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
		       char **path, Elf **elf)
{
	const struct unwinder *unwinder = *owner;
	const struct mapping *mapping = target_find_mapping(unwinder->maps, base);
	int fd = mapping ? target_open_mapping(unwinder->target, mapping) : -1;

	(void)module;
	(void)name;
	(void)path;
	*elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
	if (!*elf && fd >= 0)
		close(fd);
	return *elf ? fd : -1;
}

static int open_no_debug_file(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
			      const char *path, const char *link, GElf_Word crc, char **found)
{
	(void)module, (void)owner, (void)name, (void)base;
	(void)path, (void)link, (void)crc, (void)found;
	return -1;
}

struct unwinder *unwinder_new(struct target *target)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = open_module,
						  .find_debuginfo = open_no_debug_file };
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->target = target_ref(target);
	unwinder->dwfl = dwfl_begin(&callbacks);
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	dwfl_end(unwinder->dwfl);
	g_clear_pointer(&unwinder->maps, g_array_unref);
	target_unref(unwinder->target);
	g_free(unwinder);
}

/* A module is a file's mappings from offset 0 on, if some of them are code. */
static void report_module(struct unwinder *unwinder, const struct mapping *first,
			  const struct mapping *end)
{
	uint64_t code_end = 0;

	for (const struct mapping *part = first; part < end; part++) {
		if (part->inode != first->inode || part->device != first->device)
			break;
		if (part->executable)
			code_end = part->end;
		else if (part > first && part->offset == 0)
			break;
	}
	if (!code_end)
		return;

	/* libdw keeps a module whose name and range are the same as before. */
	g_autofree char *name = g_strdup_printf("%ju:%s", (uintmax_t)first->inode, first->path);
	Dwfl_Module *module = dwfl_report_module(unwinder->dwfl, name, first->start, code_end);
	void **owner;

	if (module && dwfl_module_info(module, &owner, NULL, NULL, NULL, NULL, NULL, NULL))
		*owner = unwinder;
}

void unwinder_set_maps(struct unwinder *unwinder, GArray *maps)
{
	const struct mapping *all = (const struct mapping *)maps->data;

	g_array_ref(maps);
	g_clear_pointer(&unwinder->maps, g_array_unref);
	unwinder->maps = maps;
	dwfl_report_begin(unwinder->dwfl);
	for (guint i = 0; i < maps->len; i++) {
		/* A small file's later segments may also lie in its first page. */
		bool continues = i > 0 && all[i - 1].inode == all[i].inode &&
				 all[i - 1].offset == 0 && all[i - 1].end == all[i].start &&
				 all[i - 1].end - all[i - 1].start == (uint64_t)getpagesize();

		if (all[i].inode && all[i].offset == 0 && !all[i].shared && !continues)
			report_module(unwinder, &all[i], all + maps->len);
	}
	dwfl_report_end(unwinder->dwfl, NULL, NULL);
}

static int load_table(Dwfl_Module *module, void **owner, const char *name, Dwarf_Addr base,
		      void *unused)
{
	(void)owner, (void)name, (void)base, (void)unused;
	dwfl_module_eh_cfi(module, &(Dwarf_Addr){ 0 });
	return DWARF_CB_OK;
}

void unwinder_load_tables(struct unwinder *unwinder)
{
	dwfl_getmodules(unwinder->dwfl, load_table, NULL, 0);
}

bool unwinder_find_module(struct unwinder *unwinder, uint64_t address, struct loaded_module *found)
{
	Dwfl_Module *module = dwfl_addrmodule(unwinder->dwfl, address);
	const unsigned char *bits;

	*found = (struct loaded_module){ 0 };
	if (!module || !dwfl_module_getelf(module, &found->bias))
		return false;
	dwfl_module_info(module, NULL, &found->start, &found->end, NULL, NULL, NULL, NULL);

	const struct mapping *mapping = target_find_mapping(unwinder->maps, found->start);
	int count = dwfl_module_build_id(module, &bits, &(GElf_Addr){ 0 });
	g_autofree char *build_id = count > 0 ? elf_format_build_id(bits, count) : NULL;

	g_strlcpy(found->build_id, build_id ?: "", sizeof(found->build_id));
	g_strlcpy(found->path, mapping ? mapping->path : "", sizeof(found->path));
	return true;
}

/* To libdw, a process has one thread: the one whose registers the caller gave. */
static pid_t next_thread(Dwfl *dwfl, void *unwinder, void **thread)
{
	(void)dwfl;
	if (*thread)
		return 0;
	*thread = unwinder;
	return 1;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
	const struct unwinder_start *start = ((struct unwinder *)context)->start;

	(void)dwfl;
	if (!start->read_word(start->context, address, word))
		return false;
	*word &= code_address_mask;
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
	const struct unwinder_start *start = ((struct unwinder *)context)->start;
	Dwarf_Word registers[UNWINDER_MAX_REGISTERS];

	for (unsigned i = 0; i < start->register_count; i++)
		registers[i] = start->registers[i] & code_address_mask;
	dwfl_thread_state_register_pc(thread, start->pc);
	return dwfl_thread_state_registers(thread, 0, start->register_count, registers);
}

/* libdw falls back on frame pointers without saying so. This asks the table again. */
static void describe(Dwfl *dwfl, struct unwinder_frame *frame)
{
	uint64_t address = unwinder_frame_address(frame);
	Dwfl_Module *module = dwfl_addrmodule(dwfl, address);
	Dwarf_Addr bias = 0;
	Dwarf_CFI *table = module ? dwfl_module_eh_cfi(module, &bias) : NULL;
	Dwarf_Frame *rules;

	if (!table || dwarf_cfi_addrframe(table, address - bias, &rules) != 0)
		return;

	int return_register = dwarf_frame_info(rules, NULL, NULL, &frame->is_signal);
	Dwarf_Op room[3], *operations;
	size_t count;

	frame->has_table = true;
	/* This is how libdw says that a register is undefined. */
	frame->is_root =
		dwarf_frame_register(rules, return_register, room, &operations, &count) == 0 &&
		count == 0 && operations == room;
	free(rules);
}

static int add_frame(Dwfl_Frame *state, void *context)
{
	struct unwinder *unwinder = context;
	struct unwinder_frame *frame = &unwinder->frames[unwinder->depth];

	*frame = (struct unwinder_frame){ 0 };
	if (!dwfl_frame_pc(state, &frame->pc, &frame->is_exact))
		return DWARF_CB_ABORT;
	describe(unwinder->dwfl, frame);
	return ++unwinder->depth < unwinder->max_frames && !frame->is_root ? DWARF_CB_OK
									   : DWARF_CB_ABORT;
}

size_t unwinder_walk(struct unwinder *unwinder, const struct unwinder_start *start,
		     struct unwinder_frame *frames, size_t max_frames)
{
	static const Dwfl_Thread_Callbacks callbacks = { .next_thread = next_thread,
							 .memory_read = read_word,
							 .set_initial_registers = set_registers };

	if (!unwinder->attached)
		unwinder->attached =
			dwfl_attach_state(unwinder->dwfl, NULL, 1, &callbacks, unwinder);
	unwinder->start = start;
	unwinder->frames = frames;
	unwinder->max_frames = max_frames;
	unwinder->depth = 0;
	if (unwinder->attached && max_frames)
		dwfl_getthread_frames(unwinder->dwfl, 1, add_frame, unwinder);
	return unwinder->depth;
}
