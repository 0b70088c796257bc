/* The fields that the BPF programs read, in types that libbpf wrote. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/btf.h>
#include <cmocka.h>
#include <glib.h>

#include "sources/probes/layout.h"

struct member {
	const char *name; /* empty for an unnamed one */
	int type;
	int offset;
};

static int add_struct(struct btf *btf, const char *name, const struct member *members)
{
	int id = btf__add_struct(btf, name, 24);

	for (; members->name; members++)
		assert_int_equal(
			btf__add_field(btf, members->name, members->type, members->offset * 8, 0),
			0);
	return id;
}

/* A kernel whose pid numbers are of one size, and whose count of execs has one name. */
static struct btf *make_types(int number_bytes, const char *execs_name)
{
	struct btf *btf = btf__new_empty();
	int u32 = btf__add_int(btf, "unsigned", 4, 0),
	    number = btf__add_int(btf, "n", number_bytes, 0);
	int u64 =
		btf__add_typedef(btf, "u64", btf__add_volatile(btf, btf__add_int(btf, "l", 8, 0)));

	btf__add_fwd(btf, "task_struct", BTF_FWD_STRUCT);
	btf__add_enum(btf, "unrelated", 4);
	btf__add_enum_value(btf, "ONE", 1);
	btf__add_func_proto(btf, u32);
	btf__add_func_param(btf, "argument", u64);

	int common = add_struct(btf, "ns_common", (struct member[]){ { "inum", u32, 12 }, { 0 } });
	int namespace =
		add_struct(btf, "pid_ns", (struct member[]){ { "ns", common, 100 }, { 0 } });
	int upid = add_struct(btf, "upid",
			      (struct member[]){ { "nr", number, 4 },
						 { "ns", btf__add_ptr(btf, namespace), 8 },
						 { 0 } });
	int pid =
		add_struct(btf, "pid",
			   (struct member[]){ { "level", u32, 20 },
					      { "numbers", btf__add_array(btf, u32, upid, 0), 96 },
					      { 0 } });
	int area = add_struct(btf, "xol_area", (struct member[]){ { "vaddr", u64, 48 }, { 0 } });
	int state =
		add_struct(btf, "state",
			   (struct member[]){ { "xol_area", btf__add_ptr(btf, area), 8 }, { 0 } });
	int inner =
		add_struct(btf, "", (struct member[]){ { "uprobes_state", state, 800 }, { 0 } });
	int mm = add_struct(btf, "mm_struct", (struct member[]){ { "", inner, 64 }, { 0 } });
	int thread = add_struct(btf, "thread", (struct member[]){ { "fsbase", u64, 40 }, { 0 } });

	add_struct(btf, "task_struct",
		   (struct member[]){ { "mm", btf__add_ptr(btf, mm), 1000 },
				      { "group_leader", btf__add_ptr(btf, 0), 1008 },
				      { "thread_pid", btf__add_ptr(btf, pid), 1016 },
				      { execs_name, u64, 1024 },
				      { "thread", thread, 2000 },
				      { 0 } });
	return btf;
}

/* Frees the types. */
static int parse(struct btf *btf, uint32_t cut_bytes, struct wire_layout *layout)
{
	uint32_t bytes;
	const void *raw = btf__raw_data(btf, &bytes);
	int error = layout_parse(raw, bytes - cut_bytes, layout);

	btf__free(btf);
	return error;
}

static void fields_are_found_behind_typedefs_and_unnamed_members(void **state)
{
	struct wire_layout found = { 0 };
	const struct wire_layout expected = {
		.task_leader = 1008,
		.task_pid = 1016,
		.task_execs = 1024,
		.task_thread_pointer = 2040,
		.task_mm = 1000,
		.mm_step_area = 872,
		.step_area_address = 48,
		.pid_level = 20,
		.pid_upids = 96,
		.upid_bytes = 24,
		.upid_number = 4,
		.upid_namespace = 8,
		.namespace_inode = 112,
	};

	(void)state;
	assert_int_equal(parse(make_types(4, "self_exec_id"), 0, &found), 0);
	assert_memory_equal(&found, &expected, sizeof(found));
}

static void a_kernel_that_differs_is_refused(void **state)
{
	struct wire_layout found;

	(void)state;
	assert_int_equal(parse(make_types(4, "renamed"), 0, &found), -EPROTO);
	assert_int_equal(parse(make_types(8, "self_exec_id"), 0, &found), -EPROTO);
	assert_int_equal(parse(make_types(4, "self_exec_id"), 1, &found), -EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_found_behind_typedefs_and_unnamed_members),
		cmocka_unit_test(a_kernel_that_differs_is_refused),
	};

	return cmocka_run_group_tests_name("kernel layout", tests, NULL, NULL);
}
