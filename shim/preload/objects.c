#include "preload/objects.h"

#include "preload/redirect.h"
#include "sites/modules.h"

/* A stack ends at a module that found no room. */
enum { MAX_OBJECTS = 2048, HEADER_ALIGNMENT = 4096 };

static struct loaded_object {
	uintptr_t end; /* written last; 0 in an unused entry */
	uintptr_t start;
	void *eh_frame_hdr;
	struct link_map link_map;
	bool permanent;
	bool seen;
} objects[MAX_OBJECTS];

static size_t objects_used;
static unsigned unloading;

int objects_find(void *address, struct libc_object *found)
{
	for (size_t i = 0, used = load_acquire(&objects_used); i < used; i++) {
		const struct loaded_object *object = &objects[i];
		uintptr_t end = load_acquire(&object->end), start = load_acquire(&object->start);

		/* The end is read again, in case the entry has just gone to another module. */
		if ((uintptr_t)address < start || (uintptr_t)address >= end ||
		    load_relaxed(&object->end) != end)
			continue;
		if (!object->permanent && load_acquire(&unloading))
			break;
		*found = (struct libc_object){ .start = (void *)start,
					       .end = (void *)end,
					       .link_map = &object->link_map,
					       .eh_frame_hdr = object->eh_frame_hdr };
		return 0;
	}
	return -1;
}

static struct loaded_object describe(const struct dl_phdr_info *module)
{
	struct loaded_object object = { .start = UINTPTR_MAX,
					.link_map = redirect_link_map(module) };

	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const Elf64_Phdr *header = &module->dlpi_phdr[i];
		uintptr_t address = module->dlpi_addr + header->p_vaddr;

		if (header->p_type == PT_GNU_EH_FRAME)
			object.eh_frame_hdr = (void *)address;
		if (header->p_type == PT_LOAD && address < object.start)
			object.start = address & -(uintptr_t)HEADER_ALIGNMENT;
		if (modules_is_code(header))
			object.end = address + header->p_memsz;
	}
	return object;
}

void objects_add(const struct dl_phdr_info *module, bool permanent)
{
	const struct loaded_object fresh = describe(module);
	size_t vacant = objects_used;

	for (size_t i = objects_used; i-- > 0;) {
		if (objects[i].start < fresh.end && fresh.start < objects[i].end) {
			if (objects[i].permanent)
				return;
			store_release(&objects[i].end, 0);
		}
		vacant = objects[i].end ? vacant : i;
	}
	/* libc unloads iconv's modules without dlclose(), so their entries would go stale. */
	if (vacant == MAX_OBJECTS || (!permanent && symbols_entry(&fresh.link_map, "gconv")))
		return;
	objects[vacant].eh_frame_hdr = fresh.eh_frame_hdr;
	objects[vacant].link_map = fresh.link_map;
	objects[vacant].permanent = permanent;
	store_release(&objects[vacant].start, fresh.start);
	store_release(&objects[vacant].end, fresh.end);
	raise_to(&objects_used, vacant + 1);
}

static int mark_seen(struct dl_phdr_info *module, size_t bytes, void *unused)
{
	(void)bytes;
	(void)unused;
	for (size_t i = 0; i < objects_used; i++) {
		objects[i].seen |= objects[i].link_map.l_addr == module->dlpi_addr &&
				   objects[i].link_map.l_name == module->dlpi_name;
	}
	return 0;
}

/* A callback itself, so that the loader's recursive lock is held from the first step to the last.
 */
static int drop_unloaded(struct dl_phdr_info *first, size_t bytes, void *unused)
{
	(void)first;
	(void)bytes;
	dl_iterate_phdr(mark_seen, unused);
	for (size_t i = 0; i < objects_used; i++) {
		if (!objects[i].seen && !objects[i].permanent)
			store_release(&objects[i].end, 0);
		objects[i].seen = false;
	}
	return 1;
}

void objects_before_unload(void)
{
	/* A full barrier, so that the count is seen before anything is unmapped. */
	__atomic_add_fetch(&unloading, 1, __ATOMIC_SEQ_CST);
}

void objects_after_unload(void)
{
	if (load_acquire(&objects_used))
		dl_iterate_phdr(drop_unloaded, NULL);
	__atomic_sub_fetch(&unloading, 1, __ATOMIC_RELEASE);
}
