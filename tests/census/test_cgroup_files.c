#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <ftw.h>
#include <glib.h>
#include <stdio.h>

#include "target/cgroup_files.h"

static char *root;

static void put(const char *path, const char *text)
{
	g_autofree char *file = g_build_filename(root, path, NULL);
	g_autofree char *folder = g_path_get_dirname(file);

	assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
	assert_true(g_file_set_contents(file, text, -1, NULL));
}

/* With v1's mount showing the tree from v1_root down, as in a container. */
static figure limit_of(const char *membership, const char *v1_root)
{
	g_autofree char *mountinfo =
		g_strdup_printf("30 20 0:1 / %s/cpu rw shared:1 - cgroup cgroup rw,cpu\n"
				"31 20 0:2 %s %s/v\\0401 rw shared:2 - cgroup cgroup rw,memory\n"
				"32 20 0:3 / %s/v2 rw - cgroup2 cgroup2 rw,nsdelegate\n",
				root, v1_root, root, root);
	enum cgroup_version version;
	g_autofree char *path = cgroup_memory_path(membership, &version);

	assert_non_null(path);
	return cgroup_limit_bytes(mountinfo, version, path);
}

static void v2_takes_the_tightest_limit_above(void **state)
{
	(void)state;
	put("v2/a/memory.max", "1000\n");
	put("v2/a/b/memory.max", "max\n");
	put("v2/a/b/c:d/memory.max", "2000\n");
	put("v2/a/b/e/memory.max", "0\n");
	put("v2/free/memory.max", "max\n");
	assert_int_equal(limit_of("0::/a/b/c:d\n", "/"), 1000);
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

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status, (void)type, (void)place;
	return remove(path);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(v2_takes_the_tightest_limit_above),
		cmocka_unit_test(v1_serves_where_it_has_the_controller),
	};
	int failures;

	root = g_dir_make_tmp(NULL, NULL);
	failures = cmocka_run_group_tests_name("cgroup_files", tests, NULL, NULL);
	return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS) || failures;
}
