#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "target/held_files.h"

enum { FILE_BYTES = 3 << 20 };

static int64_t cached_bytes_of(const char *path)
{
	g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func((GDestroyNotify)target_unref);
	g_autoptr(GArray) holders = g_array_new(FALSE, FALSE, sizeof(struct charge_holder));
	struct target *self;

	assert_int_equal(target_open(getpid(), &self), 0);
	g_ptr_array_add(targets, self);
	held_files_in_cache(targets, NULL, holders);
	for (guint i = 0; i < holders->len; i++) {
		if (g_str_has_suffix(g_array_index(holders, struct charge_holder, i).name, path))
			return g_array_index(holders, struct charge_holder, i).bytes;
	}
	return 0;
}

/* The file is sparse past what is written, and a hole that was never read is not cached. */
static void an_open_file_is_measured_unless_it_has_a_lease(void **state)
{
	static char text[FILE_BYTES];
	char path[] = "/var/tmp/accountd-held-XXXXXX";
	int fd = mkstemp(path);

	(void)state;
	assert_int_equal(write(fd, text, sizeof(text)), sizeof(text));
	assert_int_equal(ftruncate(fd, (off_t)10 * FILE_BYTES), 0);

	int64_t plain_bytes = cached_bytes_of(path);

	signal(SIGIO, SIG_IGN);
	assert_int_equal(fcntl(fd, F_SETLEASE, F_WRLCK), 0);

	int64_t leased_bytes = cached_bytes_of(path);

	unlink(path);
	assert_in_range(plain_bytes, FILE_BYTES, 2 * FILE_BYTES);
	assert_int_equal(leased_bytes, 0);
	assert_int_equal(fcntl(fd, F_GETLEASE), F_WRLCK);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_open_file_is_measured_unless_it_has_a_lease),
	};

	return cmocka_run_group_tests_name("held_files", tests, NULL, NULL);
}
