#include "inject/linkage.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "elf/code.h"
#include "inject/stub.h"
#include "shim/inject.h"

enum { MAX_MODULES = 8192, MAX_LOADER_BYTES = 16384, OLDEST_MINOR = 28 };

struct owned_code {
	uint64_t start;
	uint64_t end;
	enum code_owner owner;
};

struct linkage_scan {
	struct target *target;
	struct linkage *linkage;
	struct objection *objection;
	GArray *maps;
	uint64_t loader_base;
	uint64_t debug_address; /* of struct r_debug */
	bool has_libc;
};

/* One module, and those of its dynamic symbols that matter here. */
struct scanned_module {
	struct elf_file *file;
	uint64_t bias;
	GHashTable *defined; /* name to struct elf_symbol */
	bool registers_fork_handler;
};

/* Where there are two names, glibc 2.34 and later has only the second. */
static const char *const function_names[LIBC_FUNCTIONS][2] = {
	[LIBC_DLOPEN] = { "__libc_dlopen_mode", "dlopen" },
	[LIBC_ERRNO_LOCATION] = { "__errno_location" },
	[LIBC_TRY_STREAM_LOCK] = { "ftrylockfile" },
	[LIBC_UNLOCK_STREAMS] = { "_IO_list_unlock" },
	[LIBC_REGISTER_ATFORK] = { "__register_atfork" },
	[LIBC_CXA_FINALIZE] = { "__cxa_finalize" },
	[LIBC_MEMFD_CREATE] = { "memfd_create" },
	[LIBC_MEMCCPY] = { "memccpy" },
	[LIBC_MALLOC] = { "malloc" },
	[LIBC_FREE] = { "free" },
	[LIBC_DLERROR] = { "dlerror" },
	[LIBC_MUTEX_TIMEDLOCK] = { "pthread_mutex_timedlock" },
	[LIBC_MUTEX_LOCK] = { "pthread_mutex_lock" },
	[LIBC_MUTEX_UNLOCK] = { "pthread_mutex_unlock" },
	[LIBC_FIND_OBJECT] = { "_dl_find_object" },
};

static bool read_exactly(const struct target *target, uint64_t address, void *buffer, size_t bytes)
{
	return target_read(target, address, buffer, bytes) == (ssize_t)bytes;
}

static bool open_module(const struct linkage_scan *scan, uint64_t address, uint64_t bias,
			struct scanned_module *module)
{
	const struct mapping *mapping = target_find_mapping(scan->maps, address);
	struct elf_symbol symbol;

	*module = (struct scanned_module){ .bias = bias };
	if (mapping && mapping->inode)
		module->file =
			elf_file_open(target_open_mapping(scan->target, mapping), mapping->path);
	if (!module->file)
		return false;
	module->defined = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	for (int i = 0; elf_file_symbol(module->file, ELF_DYNSYM, i, &symbol); i++) {
		if (symbol.defined && !g_str_has_prefix(symbol.name, "_Z"))
			g_hash_table_insert(module->defined, (char *)symbol.name,
					    g_memdup2(&symbol, sizeof(symbol)));
		else if (g_str_has_suffix(symbol.name, "_atfork"))
			module->registers_fork_handler = true;
	}
	return true;
}

static void close_module(struct scanned_module *module)
{
	g_hash_table_unref(module->defined);
	elf_file_close(module->file);
}

static const struct elf_symbol *find(const struct scanned_module *module, const char *name)
{
	return name ? g_hash_table_lookup(module->defined, name) : NULL;
}

static uint64_t address_of(const struct scanned_module *module, const char *name)
{
	const struct elf_symbol *symbol = find(module, name);

	return symbol ? module->bias + symbol->address : 0;
}

/* The rest of the last page of a module's code is mapped, and nothing ever runs or reads it. */
static void offer_padding(const struct linkage_scan *scan, const struct scanned_module *module,
			  const GElf_Phdr *code)
{
	uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t end = module->bias + code->p_vaddr + code->p_memsz;
	uint64_t page_end = (end + page_bytes - 1) / page_bytes * page_bytes;
	uint64_t start = (page_end - stub_bytes()) / 16 * 16;
	const struct mapping *mapping = target_find_mapping(scan->maps, start);

	if (scan->linkage->stub_address || start < end || !mapping || !mapping->executable ||
	    mapping->shared || mapping->writable)
		return;
	for (guint i = 0; i < module->file->segments->len; i++) {
		const GElf_Phdr *other = &g_array_index(module->file->segments, GElf_Phdr, i);

		if (module->bias + other->p_vaddr >= end &&
		    module->bias + other->p_vaddr < page_end)
			return;
	}
	scan->linkage->stub_address = start;
}

static void add_code(const struct linkage_scan *scan, const struct scanned_module *module,
		     enum code_owner owner)
{
	for (guint i = 0; i < module->file->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(module->file->segments, GElf_Phdr, i);
		struct owned_code code = { module->bias + segment->p_vaddr,
					   module->bias + segment->p_vaddr + segment->p_memsz,
					   owner };

		if (!(segment->p_flags & PF_X))
			continue;
		g_array_append_val(scan->linkage->code, code);
		offer_padding(scan, module, segment);
	}
}

/*
 * The loader's two locks are recursive mutexes that lie side by side in its private structure.
 * Their place differs between releases, but no other part of the structure looks like such a pair.
 */
static void find_locks(const struct linkage_scan *scan, const struct scanned_module *loader)
{
	const struct elf_symbol *global = find(loader, "_rtld_global");
	size_t bytes = global ? MIN(global->size, MAX_LOADER_BYTES) : 0;
	char copy[MAX_LOADER_BYTES];
	pthread_mutex_t pair[2];

	if (!bytes || !read_exactly(scan->target, loader->bias + global->address, copy, bytes))
		return;
	for (size_t at = 0; at + sizeof(pair) <= bytes; at += sizeof(uint64_t)) {
		bool fits = true;

		memcpy(pair, copy + at, sizeof(pair));
		for (size_t i = 0; i < G_N_ELEMENTS(pair); i++)
			fits &= pair[i].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
				(unsigned)pair[i].__data.__lock <= 2 &&
				!pair[i].__data.__list.__prev && !pair[i].__data.__list.__next;
		if (fits) {
			scan->linkage->loader_lock = loader->bias + global->address + at;
			scan->linkage->module_list_lock =
				scan->linkage->loader_lock + sizeof(pthread_mutex_t);
			return;
		}
	}
}

static void take_functions(struct linkage *linkage, const struct scanned_module *module)
{
	for (size_t i = 0; i < LIBC_FUNCTIONS; i++) {
		for (size_t j = 0; j < 2 && !linkage->functions[i]; j++)
			linkage->functions[i] = address_of(module, function_names[i][j]);
	}
}

static void add_set_id_code(struct linkage *linkage, const struct scanned_module *libc)
{
	static const char *const names[] = { "setuid",	  "setgid",    "seteuid",
					     "setegid",	  "setreuid",  "setregid",
					     "setresuid", "setresgid", "setgroups" };

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const struct elf_symbol *symbol = find(libc, names[i]);
		uint64_t start = address_of(libc, names[i]);
		struct owned_code code = { start, symbol ? start + symbol->size : 0, OWNER_SET_ID };

		g_array_append_val(linkage->code, code);
	}
}

/* The lock has no symbol, but the function that clears it in a forked child has one. */
static uint64_t find_stream_list_lock(const struct scanned_module *libc)
{
	enum { LOCK_BYTES = 16 };
	const struct elf_symbol *reset = find(libc, "_IO_list_resetlock");

	if (!reset)
		return 0;

	uint64_t address = code_cleared_variable(
		libc->file, (struct function){ reset->address, reset->size }, LOCK_BYTES);

	return address ? libc->bias + address : 0;
}

/* Before 2.34 it is in libpthread, and has a symbol. Since then setuid() leads to it. */
static uint64_t find_set_id_command(const struct scanned_module *threads)
{
	const struct elf_symbol *set_id = find(threads, "setuid");
	struct elf_symbol symbol;

	if (set_id) {
		uint64_t address = code_callee_variable(
			threads->file, (struct function){ set_id->address, set_id->size });

		return address ? threads->bias + address : 0;
	}
	for (int i = 0; elf_file_symbol(threads->file, ELF_SYMTAB, i, &symbol); i++) {
		if (strcmp(symbol.name, "__xidcmd") == 0)
			return threads->bias + symbol.address;
	}
	return 0;
}

/* glibc defines a symbol for each release whose interface it has, such as GLIBC_2.28. */
static void take_libc(struct linkage_scan *scan, const struct scanned_module *libc)
{
	const struct elf_symbol *error = find(libc, "errno");
	const struct elf_symbol *message = find(libc, "__libc_dlerror_result");

	scan->has_libc = true;
	scan->linkage->stream_list_lock = find_stream_list_lock(libc);
	add_set_id_code(scan->linkage, libc);
	if (error && message)
		scan->linkage->dlerror_offset = message->address - error->address;
	for (unsigned minor = 1; minor < 100; minor++) {
		g_autofree char *version = g_strdup_printf("GLIBC_2.%u", minor);

		if (find(libc, version))
			scan->linkage->glibc_minor = minor;
	}
}

static bool take_malloc(const struct linkage_scan *scan, const struct scanned_module *module,
			bool is_executable)
{
	if (find(module, "__sanitizer_get_allocated_size"))
		return refuse(scan->objection, "build it without -fsanitize",
			      "its malloc is a sanitizer's, which the shim leaves alone");
	if (is_executable)
		return refuse(scan->objection,
			      "watch it without --inject, or link it with libaccountd.a",
			      "its malloc is part of its executable, whose calls no hook can see");
	scan->linkage->functions[LIBC_MALLOC] = address_of(module, "malloc");
	scan->linkage->functions[LIBC_FREE] = address_of(module, "free");
	return true;
}

/* Modules come in the order in which the loader searches them. */
static bool take_module(struct linkage_scan *scan, const struct scanned_module *module,
			bool is_executable)
{
	bool is_libc = find(module, "gnu_get_libc_version");
	/* Before 2.34, threads and dlopen() have libraries of their own. */
	bool is_part_of_libc =
		is_libc || (find(module, "GLIBC_PRIVATE") &&
			    (find(module, "pthread_create") || find(module, "dlopen")));
	bool has_threads = is_part_of_libc && find(module, "pthread_create");
	bool has_malloc = find(module, "malloc");

	if (has_malloc && !scan->linkage->functions[LIBC_MALLOC] &&
	    !take_malloc(scan, module, is_executable))
		return false;
	if (has_malloc && !scan->has_libc)
		scan->linkage->allocator_has_fork_handler |= module->registers_fork_handler;
	if (is_libc)
		take_libc(scan, module);
	if (is_libc || has_threads)
		take_functions(scan->linkage, module);
	if (has_threads)
		scan->linkage->set_id_command = find_set_id_command(module);
	add_code(scan, module,
		 is_part_of_libc ? OWNER_LIBC
		 : has_malloc	 ? OWNER_ALLOCATOR
				 : OWNER_PROGRAM);
	return true;
}

static bool read_anchor(const struct target *target, uint64_t base, struct inject_anchor *anchor)
{
	Elf64_Ehdr header;

	return read_exactly(target, base, &header, sizeof(header)) && header.e_entry &&
	       read_exactly(target, base + header.e_entry, anchor, sizeof(*anchor)) &&
	       anchor->magic == INJECT_MAGIC;
}

static bool take_if_shim(const struct linkage_scan *scan, const struct link_map *module)
{
	char name[sizeof(INJECT_PATH_PREFIX) - 1];
	struct inject_anchor anchor;

	if (!read_exactly(scan->target, (uintptr_t)module->l_name, name, sizeof(name)) ||
	    memcmp(name, INJECT_PATH_PREFIX, sizeof(name)) != 0 ||
	    !read_anchor(scan->target, module->l_addr, &anchor))
		return false;

	struct owned_code code = { module->l_addr, (uintptr_t)module->l_ld, OWNER_SHIM };

	g_array_append_val(scan->linkage->code, code);
	scan->linkage->shim_serve = (uintptr_t)anchor.serve;
	return true;
}

/*
 * The loader's list has the libraries that the process began with first, and those stay. Of the
 * later ones, which may come and go during the walk, only the shim and libpthread matter.
 */
static bool walk_modules(struct linkage_scan *scan)
{
	struct r_debug debug = { 0 };
	struct link_map entry;
	bool is_initial = true;

	read_exactly(scan->target, scan->debug_address, &debug, sizeof(debug));
	entry.l_next = debug.r_map;
	for (unsigned i = 0;
	     i < MAX_MODULES && entry.l_next &&
	     read_exactly(scan->target, (uintptr_t)entry.l_next, &entry, sizeof(entry));
	     i++) {
		const struct mapping *mapping =
			target_find_mapping(scan->maps, (uintptr_t)entry.l_ld);
		struct scanned_module module;

		is_initial &= entry.l_addr != scan->loader_base;
		if (take_if_shim(scan, &entry) || !mapping || !mapping->inode ||
		    (!is_initial && scan->has_libc && !strstr(mapping->path, "/libpthread")) ||
		    entry.l_addr == scan->loader_base)
			continue;
		if (!open_module(scan, (uintptr_t)entry.l_ld, entry.l_addr, &module))
			return refuse(scan->objection,
				      geteuid() ? "run accountd as root"
						: "give accountd CAP_CHECKPOINT_RESTORE",
				      "%s is deleted, replaced or unreadable", mapping->path);

		bool taken = take_module(scan, &module, i == 0);

		close_module(&module);
		if (!taken)
			return false;
	}
	return true;
}

static int read_auxiliary_vector(struct linkage_scan *scan)
{
	int fd = target_open_proc(scan->target, "auxv");
	Elf64_auxv_t entries[64];
	ssize_t bytes = fd < 0 ? 0 : read(fd, entries, sizeof(entries));

	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(*entries); i++) {
		if (entries[i].a_type == AT_BASE)
			scan->loader_base = entries[i].a_un.a_val;
		if (entries[i].a_type == AT_RANDOM)
			scan->linkage->random_address = entries[i].a_un.a_val;
	}
	if (fd < 0)
		return fd;
	close(fd);
	return 0;
}

static bool take_loader(struct linkage_scan *scan)
{
	struct scanned_module loader;

	if (!scan->loader_base || !open_module(scan, scan->loader_base, scan->loader_base, &loader))
		return refuse(scan->objection, "watch it without --inject",
			      "it has no dynamic loader that accountd can use: it is static or "
			      "32-bit, or the loader was run as a program");
	if (code_is_native(loader.file))
		find_locks(scan, &loader);
	scan->debug_address = address_of(&loader, "_r_debug");
	scan->linkage->loader_state = scan->debug_address + offsetof(struct r_debug, r_state);
	scan->linkage->functions[LIBC_FIND_OBJECT] = address_of(&loader, "_dl_find_object");
	add_code(scan, &loader, OWNER_LOADER);
	close_module(&loader);
	return (scan->debug_address && scan->linkage->loader_lock) ||
	       refuse(scan->objection,
		      "if it has only just started, try again; else leave out --inject",
		      "its dynamic loader is not glibc's, or not one that accountd knows");
}

static bool check_complete(const struct linkage_scan *scan)
{
	const struct linkage *linkage = scan->linkage;

	if (!scan->has_libc)
		return refuse(scan->objection, "if it has only just started, try again",
			      "it has not loaded glibc");
	if (linkage->glibc_minor < OLDEST_MINOR)
		return refuse(scan->objection, "watch it without --inject",
			      "its glibc is older than 2.%d", OLDEST_MINOR);
	for (size_t i = 0; i < LIBC_FIRST_OPTIONAL; i++) {
		if (!linkage->functions[i])
			return refuse(scan->objection, REMEDY_RESTART, "its C library lacks %s",
				      function_names[i][0]);
	}
	if (!linkage->stream_list_lock)
		return refuse(scan->objection, REMEDY_RESTART,
			      "accountd cannot find the lock that its fork() takes");
	return linkage->stub_address ||
	       refuse(scan->objection, REMEDY_RESTART,
		      "none of its libraries has %zu unused bytes after its code", stub_bytes());
}

bool linkage_read(struct target *target, struct linkage *linkage, struct objection *objection)
{
	struct linkage_scan scan = { .target = target, .linkage = linkage, .objection = objection };
	g_autoptr(GArray) maps = NULL;

	*linkage = (struct linkage){ .code = g_array_new(FALSE, FALSE, sizeof(struct owned_code)) };
	target_follow_exec(target);

	int err = read_auxiliary_vector(&scan);
	ssize_t got = err ? err
			  : target_read(target, linkage->random_address, &linkage->random_bytes,
					sizeof(linkage->random_bytes));

	err = got < 0 && got != -EFAULT ? (int)got : target_read_maps(target, &maps);
	if (err)
		return refuse_for_error(objection, err);
	scan.maps = maps;
	return take_loader(&scan) && walk_modules(&scan) && check_complete(&scan);
}

void linkage_clear(struct linkage *linkage)
{
	g_clear_pointer(&linkage->code, g_array_unref);
}

enum code_owner linkage_owner(const struct linkage *linkage, uint64_t address)
{
	for (guint i = 0; i < linkage->code->len; i++) {
		const struct owned_code *code = &g_array_index(linkage->code, struct owned_code, i);

		if (address >= code->start && address < code->end)
			return code->owner;
	}
	return OWNER_PROGRAM;
}

/* The descriptor by which the target is read still belongs to the image that it was opened on. */
bool linkage_is_stale(const struct linkage *linkage, const struct target *target)
{
	uint64_t bytes;

	return !read_exactly(target, linkage->random_address, &bytes, sizeof(bytes)) ||
	       bytes != linkage->random_bytes;
}

uint64_t linkage_hook_token(const struct target *target)
{
	g_autoptr(GArray) maps = NULL;
	struct inject_anchor anchor;

	for (guint i = 0; (maps || target_read_maps(target, &maps) == 0) && i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping->offset == 0 && strstr(mapping->path, "libaccountd.so") &&
		    read_anchor(target, mapping->start, &anchor) && anchor.token)
			return anchor.token;
	}
	return 0;
}
