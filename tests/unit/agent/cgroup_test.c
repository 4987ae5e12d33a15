/* Cgroup paths, /proc/PID/cgroup, and the index of IDs over a simulated cgroupfs. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/cgroup/index.h"
#include "agent/cgroup/membership.h"
#include "agent/files/cgroupfs.h"
#include "agent/files/folder.h"
#include "agent/labels/inspect.h"
#include "tests/support/unit.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define ECS_TASK "00112233445566778899aabbccddeeff"
#define UID "aaaaaaaa-1111-2222-3333-444444444444"
#define UID_ "aaaaaaaa_1111_2222_3333_444444444444"

uint64_t __wrap_cgroupfs_inode(const char *path);
bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor each,
			void *context);

/* The root has /slice, which has the cgroups from FIRST_ID to `end_id`, each named as its ID. */
#define FIRST_ID 10
static unsigned end_id;

uint64_t __wrap_cgroupfs_inode(const char *path)
{
	if (g_str_has_prefix(path, "/mount/slice/"))
		return g_ascii_strtoull(path + strlen("/mount/slice/"), NULL, 10);
	return g_str_equal(path, "/mount") ? CGROUP_ROOT_ID : 0;
}

bool __wrap_folder_list(const char *folder, enum folder_kind kind, folder_visitor each,
			void *context)
{
	char name[16];

	if (g_str_equal(folder, "/mount"))
		each(context, "slice", 2, false);
	for (unsigned id = FIRST_ID; g_str_equal(folder, "/mount/slice") && id < end_id; id++) {
		snprintf(name, sizeof(name), "%u", id);
		each(context, name, id, true);
	}
	return true;
}

static void cgroup_paths_give_labels(void **state)
{
	static const char *const cases[][4] = {
		{ "/", "", "", "" },
		{ "/system.slice/nginx.service", "nginx.service", "", "" },
		{ "/user.slice/user@1000.service/app.slice/run-1.scope", "run-1.scope", "", "" },
		{ "/docker/" ID, "", ID, "" },
		{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, "" },
		{ "/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, "" },
		{ "/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", "" },
		{ "/kubepods/burstable/pod" UID "/" ID, "", ID, UID },
		{ "/../kubepods-besteffort-pod" UID_ ".slice/crio-" ID ".scope",
		  "crio-" ID ".scope", ID, UID },
		{ "/containerd.service/kubepods-pod" UID_ ".slice:cri-containerd:" ID,
		  "containerd.service", ID, UID },
		{ "/ecs/" ECS_TASK "/" ID, "", ID, "" },
		{ "/ecs/" ECS_TASK "/" ECS_TASK "-271", "", ECS_TASK "-271", "" },
		{ "/ecs/" ECS_TASK, "", "", "" },
		{ "/nomad.slice/share.slice/" UID ".web.scope", UID ".web.scope", UID ".web", "" },
		{ "/nomad/" UID "-web", "", UID "-web", "" },
		{ "/mesos/" UID, "", UID, "" },
		{ "/machine.slice/systemd-nspawn@db.service/payload", "systemd-nspawn@db.service",
		  "db", "" },
		{ "/lxc.payload.web/system.slice/cron.service", "cron.service", "web", "" },
		{ "/podcasts/a" ID, "", "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(CgroupPath) cgroup = cgroup_path_new(cases[i][0]);

		assert_string_equal(cgroup->unit ?: "", cases[i][1]);
		assert_string_equal(cgroup->container ?: "", cases[i][2]);
		assert_string_equal(cgroup->pod ?: "", cases[i][3]);
	}
}

static void the_hierarchy_in_use_is_chosen(void **state)
{
	static const char *const cases[][2] = {
		{ "0::/a:b\n", "/a:b" },
		{ "2:cpu,cpuacct:/v1\n0::/v2\n", "/v2" },
		{ "3:cpuset:/set\n2:cpuacct,cpu:/cpu\n1:name=systemd:/\n0::/\n", "/cpu" },
		{ "2:memory:/m\n1:name=systemd:/unit\n", "/unit" },
		{ "0::/gone.service (deleted)\n", "/gone.service" },
		{ "1:cpu:/\n0::/\n", "/" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(CgroupPath) path = membership_parse(cases[i][0]);

		assert_string_equal(path->text, cases[i][1]);
	}
	assert_null(membership_parse("junk\n:\n"));
}

static void a_zombie_is_not_put_in_the_root_cgroup(void **state)
{
	pid_t child = fork();
	siginfo_t ended;

	if (!child)
		_exit(0);
	assert_int_equal(waitid(P_PID, child, &ended, WEXITED | WNOWAIT), 0);
	g_autoptr(CgroupPath) path = inspect_cgroup(child);

	waitpid(child, NULL, 0);
	assert_string_not_equal(path ? path->text : "", "/");
}

static void a_cgroup_past_the_limit_is_still_found(void **state)
{
	end_id = 100000;
	g_autoptr(CgroupIndex) index = cgroup_index_new("/mount");
	g_autoptr(CgroupPath) right = cgroup_path_new("/slice/99998");
	g_autoptr(CgroupPath) parent = cgroup_path_new("/slice");

	assert_string_equal(cgroup_index_find(index, 10)->text, "/slice/10");
	assert_null(cgroup_index_find(index, 99999));
	assert_string_equal(cgroup_index_search(index, 99999, parent)->text, "/slice/99999");
	assert_string_equal(cgroup_index_search(index, 99998, right)->text, "/slice/99998");
	assert_null(cgroup_index_search(index, 100001, parent));
	assert_non_null(cgroup_index_find(index, 10));
}

static void a_removed_cgroup_is_kept_for_a_window_and_then_forgotten(void **state)
{
	end_id = 20;
	g_autoptr(CgroupIndex) index = cgroup_index_new("/mount");

	for (unsigned id = 1000; id < 2000; id++)
		cgroup_index_add(index, id, "/brief");
	cgroup_index_trim(index);
	assert_non_null(cgroup_index_find(index, 1000));
	cgroup_index_trim(index);
	assert_null(cgroup_index_find(index, 1001));
	assert_non_null(cgroup_index_find(index, 19));
}

char *__wrap_cgroup_namespace_translate(const char *text);
char *__real_cgroup_namespace_translate(const char *text);
static bool is_in_namespace;

char *__wrap_cgroup_namespace_translate(const char *text)
{
	return is_in_namespace ? g_strdup("1:name=systemd:/agent\n0::/\n")
			       : __real_cgroup_namespace_translate(text);
}

static void an_exiting_task_is_not_put_in_the_agents_cgroup(void **state)
{
	pid_t child = fork();
	siginfo_t ending;

	if (!child)
		_exit(0);
	assert_int_equal(waitid(P_PID, child, &ending, WEXITED | WNOWAIT), 0);
	is_in_namespace = true;

	g_autoptr(CgroupPath) living = inspect_cgroup(getpid());
	g_autoptr(CgroupPath) exiting = inspect_cgroup(child);

	is_in_namespace = false;
	waitpid(child, NULL, 0);
	assert_string_equal(living->text, "/agent");
	assert_null(exiting);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroup_paths_give_labels),
		cmocka_unit_test(the_hierarchy_in_use_is_chosen),
		cmocka_unit_test(a_zombie_is_not_put_in_the_root_cgroup),
		cmocka_unit_test(a_cgroup_past_the_limit_is_still_found),
		cmocka_unit_test(a_removed_cgroup_is_kept_for_a_window_and_then_forgotten),
		cmocka_unit_test(an_exiting_task_is_not_put_in_the_agents_cgroup),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
