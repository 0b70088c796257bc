#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "collector/host_match.h"
#include "target/cgroup_names.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void containers_of_every_runtime_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "/docker/" ID, "0123456789ab" },
		{ "/system.slice/docker-" ID ".scope/init.scope", "0123456789ab" },
		{ "/kubepods/burstable/pod12-34/" ID, "0123456789ab" },
		{ "/kubepods.slice/kubepods-pod1.slice/cri-containerd-" ID ".scope",
		  "0123456789ab" },
		{ "/system.slice/containerd.service/pod1.slice:cri-containerd:" ID,
		  "0123456789ab" },
		{ "/machine.slice/libpod-" ID ".scope/container", "0123456789ab" },
		{ "/lxc.payload.web/system.slice/nginx.service", "web" },
		{ "/machine.slice/systemd-nspawn@db.service/payload", "db" },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "" },
		{ "/system.slice/docker.service", "" },
		{ "/docker/" ID "0", "" },
		{ NULL, "" },
	};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct cgroup_labels names = cgroup_labels_of(cases[i][0]);

		assert_string_equal(names.container, cases[i][1]);
	}
}

static void cgroups_match_by_whole_components(void **state)
{
	(void)state;
	assert_true(host_match_cgroup("/", "/"));
	assert_true(host_match_cgroup("/", "/a/b"));
	assert_true(host_match_cgroup("/a/", "/a/b"));
	assert_true(host_match_cgroup("b", "/a/b"));
	assert_true(host_match_cgroup("b//c", "/a/b/c/d"));
	assert_false(host_match_cgroup("/b", "/a/b"));
	assert_false(host_match_cgroup("/a", "/ab"));
	assert_false(host_match_cgroup("b", "/ab"));
	assert_false(host_match_cgroup("/", NULL));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(containers_of_every_runtime_are_named),
		cmocka_unit_test(cgroups_match_by_whole_components),
	};

	return cmocka_run_group_tests_name("host", tests, NULL, NULL);
}
