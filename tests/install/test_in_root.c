/* in_root_resolve() against the kernel's openat2(), on seeded paths through a tree of links. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/openat2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#include "target/in_root.h"

static const char *const links[][2] = {
	{ "up", "../../.." },	  { "top", "/" },	    { "loop", "loop" },
	{ "dir/back", "../dir" }, { "out", "/etc/passwd" }, { "dir/abs", "/dir/../file" },
};
static const char *const names[] = { "",    ".",    "..",   "dir", "dir", "file", "up",
				     "top", "loop", "back", "out", "abs", "etc" };

/* The inode, or the negative errno. */
static int64_t identify(int fd)
{
	struct stat status;

	if (fd < 0)
		return fd;
	assert_int_equal(fstat(fd, &status), 0);
	close(fd);
	return (int64_t)status.st_ino;
}

static int ask_kernel(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH, .resolve = RESOLVE_IN_ROOT };
	long fd;

	/* A rename anywhere on the host makes it give up. */
	while ((fd = syscall(SYS_openat2, root, path, &how, sizeof(how))) < 0 && errno == EAGAIN)
		continue;
	return fd < 0 ? -errno : (int)fd;
}

static void every_path_leads_where_the_kernel_says(void **state)
{
	g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);
	int root = open(folder, O_PATH), found = 0;

	(void)state;
	assert_int_equal(mkdirat(root, "dir", 0700), 0);
	assert_int_equal(mknodat(root, "file", S_IFREG | 0600, 0), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
		assert_int_equal(symlinkat(links[i][1], root, links[i][0]), 0);

	for (int trial = 0; trial < 5000; trial++) {
		g_autoptr(GString) path = g_string_new(NULL);

		for (int left = g_rand_int_range(dice, 1, 6); left > 0; left--)
			g_string_append_printf(
				path, "%s%s", names[g_rand_int_range(dice, 0, G_N_ELEMENTS(names))],
				left > 1 ? "/" : "");

		int64_t expected = identify(ask_kernel(root, path->str));

		found += expected > 0;
		if (identify(in_root_resolve(root, path->str)) != expected)
			fail_msg("'%s' differs", path->str);
	}
	assert_true(found > 500);

	for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
		unlinkat(root, links[i][0], 0);
	unlinkat(root, "file", 0);
	unlinkat(root, "dir", AT_REMOVEDIR);
	assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		every_path_leads_where_the_kernel_says) };

	return cmocka_run_group_tests_name("in_root", tests, NULL, NULL);
}
