#include "sources/probes/layout.h"

#include <bpf/btf.h>
#include <errno.h>
#include <glib.h>
#include <stdint.h>
#include <string.h>

#include "base/diag.h"

#define TYPES_PATH "/sys/kernel/btf/vmlinux"

enum { ANY_SIZE = 0, MAX_NESTING = 64 };

struct types {
	const char *records;
	GArray *offsets; /* uint32_t, of each record; the first has id 1 */
	const char *names;
	uint32_t names_bytes;
	bool lacks_field;
};

struct field {
	uint32_t type; /* 0 if it was not found */
	uint32_t offset;
};

/* What follows a struct btf_type, by kind: so much once, and so much for each of its items. */
static const struct {
	uint8_t bytes, item_bytes;
} tails[BTF_KIND_ENUM64 + 1] = {
	[BTF_KIND_INT] = { sizeof(uint32_t), 0 },
	[BTF_KIND_ARRAY] = { sizeof(struct btf_array), 0 },
	[BTF_KIND_STRUCT] = { 0, sizeof(struct btf_member) },
	[BTF_KIND_UNION] = { 0, sizeof(struct btf_member) },
	[BTF_KIND_ENUM] = { 0, sizeof(struct btf_enum) },
	[BTF_KIND_FUNC_PROTO] = { 0, sizeof(struct btf_param) },
	[BTF_KIND_VAR] = { sizeof(struct btf_var), 0 },
	[BTF_KIND_DATASEC] = { 0, sizeof(struct btf_var_secinfo) },
	[BTF_KIND_DECL_TAG] = { sizeof(uint32_t), 0 },
	[BTF_KIND_ENUM64] = { 0, 3 * sizeof(uint32_t) },
};

static bool is_named(const struct types *types, uint32_t name_offset, const char *name)
{
	return name_offset < types->names_bytes && strcmp(types->names + name_offset, name) == 0;
}

/* Numbers the records as far as they make sense. Returns the id of struct task_struct, or 0. */
static uint32_t index_types(struct types *types, const char *btf, size_t bytes)
{
	const struct btf_header *header = (const void *)btf;
	uint32_t task = 0;

	if (bytes < sizeof(*header) || header->magic != BTF_MAGIC ||
	    (header->hdr_len + header->type_off) % sizeof(uint32_t) ||
	    (uint64_t)header->hdr_len + header->type_off + header->type_len > bytes ||
	    (uint64_t)header->hdr_len + header->str_off + header->str_len > bytes)
		return 0;
	types->records = btf + header->hdr_len + header->type_off;
	types->names = btf + header->hdr_len + header->str_off;
	if (!header->str_len || types->names[header->str_len - 1])
		return 0;
	types->names_bytes = header->str_len;

	for (uint32_t at = 0; header->type_len - at >= sizeof(struct btf_type);) {
		const struct btf_type *type = (const void *)(types->records + at);
		unsigned kind = btf_kind(type);

		if (kind >= G_N_ELEMENTS(tails))
			break;

		size_t type_bytes = sizeof(*type) + tails[kind].bytes +
				    (size_t)tails[kind].item_bytes * btf_vlen(type);

		if (type_bytes > header->type_len - at)
			break;
		g_array_append_val(types->offsets, at);
		if (!task && btf_is_struct(type) && is_named(types, type->name_off, "task_struct"))
			task = types->offsets->len;
		at += type_bytes;
	}
	return task;
}

/* Less its typedefs and qualifiers. An id that leads nowhere gives a type of no kind. */
static const struct btf_type *plain_type(const struct types *types, uint32_t id)
{
	static const struct btf_type none;

	for (int depth = 0; depth < MAX_NESTING && id && id <= types->offsets->len; depth++) {
		const struct btf_type *type =
			(const void *)(types->records +
				       g_array_index(types->offsets, uint32_t, id - 1));

		if (!btf_is_typedef(type) && !btf_is_mod(type))
			return type;
		id = type->type;
	}
	return &none;
}

static uint32_t size_of(const struct btf_type *type)
{
	if (btf_is_ptr(type))
		return sizeof(void *);
	return btf_is_int(type) || btf_is_composite(type) ? type->size : 0;
}

/* Also within members that have no name, as C does. */
static struct field find_member(const struct types *types, struct field outer, const char *name)
{
	struct field pending[MAX_NESTING] = { outer };

	for (size_t next = 0, count = 1; next < count; next++) {
		const struct btf_type *type = plain_type(types, pending[next].type);

		for (int i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
			const struct btf_member *member = btf_members(type) + i;
			uint32_t offset = pending[next].offset + btf_member_bit_offset(type, i) / 8;

			if (btf_member_bitfield_size(type, i))
				continue;
			if (is_named(types, member->name_off, name))
				return (struct field){ member->type, offset };
			if (!member->name_off && count < MAX_NESTING)
				pending[count++] = (struct field){ member->type, offset };
		}
	}
	return (struct field){ 0 };
}

/* The offset of a path such as "thread.fsbase". Also gives the type that it points to or lists. */
static uint32_t find(struct types *types, uint32_t owner, const char *path, uint32_t bytes,
		     uint32_t *inner)
{
	g_auto(GStrv) names = g_strsplit(path, ".", -1);
	struct field field = { .type = owner };

	for (char **name = names; *name; name++)
		field = find_member(types, field, *name);

	const struct btf_type *type = plain_type(types, field.type);

	if (!field.type || (bytes != ANY_SIZE && size_of(type) != bytes)) {
		diag_verbose("the kernel's types have no field %s of the usual size", path);
		types->lacks_field = true;
	}
	if (inner && btf_is_array(type))
		*inner = btf_array(type)->type;
	else if (inner)
		*inner = btf_is_ptr(type) ? type->type : 0;
	return field.offset;
}

int layout_parse(const void *btf, size_t bytes, struct wire_layout *layout)
{
	g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct types types = { .offsets = offsets };
	uint32_t task = index_types(&types, btf, bytes), mm, step_area, pid, upid, namespace;

	layout->task_leader = find(&types, task, "group_leader", 8, NULL);
	layout->task_pid = find(&types, task, "thread_pid", 8, &pid);
	layout->task_execs = find(&types, task, "self_exec_id", 8, NULL);
	layout->task_thread_pointer = find(&types, task, "thread.fsbase", 8, NULL);
	layout->task_mm = find(&types, task, "mm", 8, &mm);
	layout->mm_step_area = find(&types, mm, "uprobes_state.xol_area", 8, &step_area);
	layout->step_area_address = find(&types, step_area, "vaddr", 8, NULL);
	layout->pid_level = find(&types, pid, "level", 4, NULL);
	layout->pid_upids = find(&types, pid, "numbers", ANY_SIZE, &upid);
	layout->upid_bytes = size_of(plain_type(&types, upid));
	layout->upid_number = find(&types, upid, "nr", 4, NULL);
	layout->upid_namespace = find(&types, upid, "ns", 8, &namespace);
	layout->namespace_inode = find(&types, namespace, "ns.inum", 4, NULL);
	return types.lacks_field ? -EPROTO : 0;
}

static int read_layout(struct wire_layout *layout)
{
	/* From Linux 6.16 on the file can be mapped. Reading takes a system call for each page. */
	g_autoptr(GMappedFile) mapped = g_mapped_file_new(TYPES_PATH, FALSE, NULL);
	g_autofree char *copy = NULL;
	gsize bytes;

	if (mapped)
		return layout_parse(g_mapped_file_get_contents(mapped),
				    g_mapped_file_get_length(mapped), layout);
	if (!g_file_get_contents(TYPES_PATH, &copy, &bytes, NULL))
		return -ENOENT;
	return layout_parse(copy, bytes, layout);
}

int layout_get(struct wire_layout *layout)
{
	static struct wire_layout kept;
	static int error = -ENOENT;
	static GMutex lock;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) held = g_mutex_locker_new(&lock);

	if (error)
		error = read_layout(&kept);
	*layout = kept;
	return error;
}
