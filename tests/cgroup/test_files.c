#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>

#include "model/forecast.h"
#include "target/cgroup_charge.h"
#include "target/cgroup_names.h"

#define ID "3f4e8a1c92b7cdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define MIB (INT64_C(1) << 20)

static char *root;

static void put(const char *path, const char *text)
{
	g_autofree char *file = g_build_filename(root, path, NULL);
	g_autofree char *folder = g_path_get_dirname(file);

	assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
	assert_true(g_file_set_contents(file, text, -1, NULL));
}

/* With v1's mount showing the tree from v1_root down, as in a container. */
static char *mounts(const char *v1_root)
{
	return g_strdup_printf("30 20 0:1 / %s/cpu rw shared:1 - cgroup cgroup rw,cpu\n"
			       "31 20 0:2 %s %s/v\\0401 rw shared:2 - cgroup cgroup rw,memory\n"
			       "32 20 0:3 / %s/v2 rw - cgroup2 cgroup2 rw,nsdelegate\n",
			       root, v1_root, root, root);
}

static figure limit_of(const char *membership, const char *v1_root)
{
	g_autofree char *mountinfo = mounts(v1_root);
	enum cgroup_version version;
	g_autofree char *path = cgroup_memory_path(membership, &version);
	g_autofree char *folder = cgroup_locate(mountinfo, version, path);

	return folder ? cgroup_read_limit(folder, version) : FIGURE_ABSENT;
}

static void v2_is_found_only_inside_the_namespace(void **state)
{
	(void)state;
	put("v2/a/memory.max", "1000\n");
	put("v2/a/b/c:d/memory.max", "2000\n");
	put("v2/a/b/e/memory.max", "0\n");
	put("v2/free/memory.max", "max\n");
	assert_int_equal(limit_of("0::/a/b/c:d\n", "/"), 2000);
	assert_int_equal(limit_of("0::/a/b/e\n", "/"), 0);
	assert_false(figure_known(limit_of("0::/free\n", "/")));
	assert_false(figure_known(limit_of("0::/../v2/a\n", "/")));
}

static void v1_serves_where_it_has_the_controller(void **state)
{
	(void)state;
	put("v2/a/memory.max", "1000\n");
	put("v 1/memory.limit_in_bytes", "9223372036854771712\n");
	put("v 1/job/memory.limit_in_bytes", "4096\n");
	assert_int_equal(limit_of("0::/a\n4:cpu,memory:/job\n", "/"), 4096);
	assert_int_equal(limit_of("4:cpu:/job\n0::/a\n", "/"), 1000);
	assert_false(figure_known(limit_of("4:memory:/\n0::/a\n", "/")));
	assert_int_equal(limit_of("4:memory:/docker/1/job\n", "/docker/1"), 4096);
	assert_false(figure_known(limit_of("4:memory:/docker/12/job\n", "/docker/1")));
}

static void assert_finds(const char *wanted, guint count, const char *path)
{
	g_autofree char *mountinfo = mounts("/");
	g_autoptr(GPtrArray) found = cgroup_find(mountinfo, CGROUP_V2, cgroup_less_mount(wanted));

	assert_int_equal(found->len, count);
	if (path)
		assert_string_equal(found->pdata[0], path);
}

#define POD "/kubepods.slice/kubepods-burstable-pod0b1c2d3e_4f50_6172_8394_a5b6c7d8e9f0.slice"
#define CONTAINER POD "/cri-containerd-" ID ".scope"

static void a_cgroup_is_found_by_what_people_call_it(void **state)
{
	(void)state;
	put("v2/system.slice/redis.service/cgroup.procs", "");
	put("v2/system.slice/twin.service/cgroup.procs", "");
	put("v2/user.slice/twin.service/cgroup.procs", "");
	put("v2" CONTAINER "/cgroup.procs", "");
	assert_finds("redis", 1, "/system.slice/redis.service");
	assert_finds("redis.service", 1, "/system.slice/redis.service");
	assert_finds("/sys/fs/cgroup/system.slice/redis.service/", 1,
		     "/system.slice/redis.service");
	assert_finds("user.slice/twin.service", 1, "/user.slice/twin.service");
	assert_finds("3f4e8a1c92b7", 1, CONTAINER);
	assert_finds("containerd://" ID, 1, CONTAINER);
	assert_finds("0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0", 1, POD);
	assert_finds("/", 1, "/");
	assert_finds("twin", 2, NULL);
	assert_finds("/redis.service", 0, NULL);
	assert_finds("edis", 0, NULL);
	assert_finds("3f4", 0, NULL);
}

static void a_path_tells_of_pods_and_units(void **state)
{
	struct cgroup_labels labels = cgroup_labels_of(CONTAINER);

	(void)state;
	assert_string_equal(labels.pod, "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0");
	assert_string_equal(labels.container, "3f4e8a1c92b7");
	assert_string_equal(labels.unit, "");
	labels = cgroup_labels_of("/kubepods/pod0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0/" ID);
	assert_string_equal(labels.pod, "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0");
	labels = cgroup_labels_of("/system.slice/podman.service/worker");
	assert_string_equal(labels.pod, "");
	assert_string_equal(labels.unit, "podman.service");
}

static struct charge split(const char *stat, int64_t charged_bytes)
{
	struct charge charge;

	charge_clear(&charge);
	charge.charged_bytes = charged_bytes;
	cgroup_split_charge(stat, CGROUP_V2, &charge);
	return charge;
}

static void the_lists_tell_what_can_be_reclaimed(void **state)
{
	struct charge lazy = split("anon 100\nfile 30\nshmem 10\ninactive_file 60\n", 130);
	struct charge locked = split("anon 0\nfile 50\nactive_file 20\nunevictable 30\n", 50);
	struct charge swapped = split("anon 10\ninactive_anon 40\nswapcached 35\n", 40);
	struct charge old = split("anon_thp 7\nanon 10\nslab_reclaimable 5\n", 20);

	(void)state;
	assert_int_equal(lazy.rows[CHARGE_LAZY_FREE], 40);
	assert_int_equal(lazy.rows[CHARGE_CLEAN_CACHE], 20);
	assert_int_equal(lazy.unreclaimable_bytes, 70);
	assert_int_equal(lazy.working_set_bytes, 70);
	assert_int_equal(locked.rows[CHARGE_LOCKED_FILES], 30);
	assert_int_equal(locked.reclaimable_bytes, 20);
	assert_int_equal(swapped.rows[CHARGE_SWAP_CACHE], 30);
	assert_false(figure_known(old.rows[CHARGE_PAGE_TABLES]));
	assert_int_equal(old.rows[CHARGE_UNATTRIBUTED], 5);
}

/* The reading after 40 s of 1 MiB/s, until the growth stops, with teeth on top. */
static struct charge foretold(int stop_s, int64_t tooth_bytes, figure capacity_bytes)
{
	struct forecast forecast;
	struct charge charge;

	forecast_init(&forecast);
	charge_clear(&charge);
	for (int s = 0; s <= 40; s++) {
		charge.unreclaimable_bytes = MIN(s, stop_s) * MIB + s % 2 * tooth_bytes;
		forecast_update(&forecast, s, &charge, capacity_bytes, FIGURE_ABSENT);
	}
	forecast_clear(&forecast);
	return charge;
}

static void only_ongoing_growth_under_a_limit_has_a_time(void **state)
{
	(void)state;
	assert_int_equal(foretold(40, 0, 100 * MIB).time_to_limit_s, 60);
	assert_in_range(foretold(40, 0, 100 * MIB).time_to_limit_error_s, 1, 6);
	/* 6.45 s is given as 6, which the error must allow for. */
	assert_int_equal(foretold(40, 0, (figure)(46.45 * MIB)).time_to_limit_error_s, 2);
	assert_in_range(foretold(40, 5 * MIB, 100 * MIB).time_to_limit_s, 54, 57);
	assert_false(figure_known(foretold(25, 0, 100 * MIB).time_to_limit_s));
	assert_false(figure_known(foretold(0, 50 * MIB, 100 * MIB).time_to_limit_s));
	assert_false(figure_known(foretold(40, 0, FIGURE_ABSENT).time_to_limit_s));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(v2_is_found_only_inside_the_namespace),
		cmocka_unit_test(a_cgroup_is_found_by_what_people_call_it),
		cmocka_unit_test(a_path_tells_of_pods_and_units),
		cmocka_unit_test(the_lists_tell_what_can_be_reclaimed),
		cmocka_unit_test(only_ongoing_growth_under_a_limit_has_a_time),
		cmocka_unit_test(v1_serves_where_it_has_the_controller),
	};
	int failures;

	root = g_dir_make_tmp(NULL, NULL);
	failures = cmocka_run_group_tests_name("cgroup", tests, NULL, NULL);
	return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) || failures;
}
