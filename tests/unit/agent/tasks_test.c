/* Records made by hand about this very process, so that /proc shows a later state than they do. */
#include "agent/labels/tasks.h"

#include <unistd.h>

#include "agent/labels/table.h"
#include "tests/support/unit.h"

/* No process has such a pid. */
#define GONE 0x7000000

/* As on a kernel whose samples have no cgroup ID. */
static Tasks *live_tasks(void)
{
	return tasks_new(NULL, &(struct cgroup_layout){ 0 });
}

static struct record record_of(uint32_t type, uint16_t misc, uint32_t pid)
{
	return (struct record){ type, misc, pid, pid, .time_ns = tally_monotonic_ns() };
}

static struct record comm_of(uint32_t pid, const char *comm, bool is_exec)
{
	struct record record =
		record_of(PERF_RECORD_COMM, is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0, pid);

	record.comm = comm;
	return record;
}

static struct record mapping_of(uint32_t pid, const char *path)
{
	struct record record = record_of(PERF_RECORD_MMAP2, 0, pid);

	record.mmap.path = path;
	return record;
}

static struct record fork_of(uint32_t pid, uint32_t parent)
{
	struct record record = record_of(PERF_RECORD_FORK, 0, pid);

	record.task.parent_pid = record.task.parent_tid = parent;
	return record;
}

static void feed(Tasks *tasks, struct record record)
{
	if (tasks_lookahead(tasks))
		lookahead_add(tasks_lookahead(tasks), &record);
	tasks_apply(tasks, &record);
}

static struct task find(Tasks *tasks, uint32_t pid)
{
	struct task task;

	tasks_find(tasks, &(struct task_id){ pid, pid, tally_monotonic_ns() }, &task);
	return task;
}

static void proc_is_not_believed_past_a_later_change(void **state)
{
	g_autoptr(Tasks) steady = live_tasks(), renamed = live_tasks(), replaced = live_tasks();
	struct record rename = comm_of(getpid(), "later", false);
	struct record exec = comm_of(getpid(), "later", true);
	struct task task = find(steady, getpid());

	assert_string_equal(task.comm, "tasks_test");
	assert_string_equal(task.exe, "tasks_test");
	assert_true(task.environment && task.cgroup->text[0] == '/');

	lookahead_add(tasks_lookahead(renamed), &rename);
	task = find(renamed, getpid());
	assert_true(!*task.comm && !*task.thread_name && task.exe);

	lookahead_add(tasks_lookahead(replaced), &exec);
	task = find(replaced, getpid());
	assert_true(!*task.comm && !task.exe && !task.environment);
}

static void an_environment_read_after_the_next_exec_is_not_the_first_programs(void **state)
{
	g_autoptr(Tasks) tasks = live_tasks();
	struct record first = comm_of(getpid(), "env", true), next = comm_of(getpid(), "app", true);

	first.time_ns -= NS_PER_S;
	feed(tasks, first);
	lookahead_read(tasks_lookahead(tasks), false);
	lookahead_add(tasks_lookahead(tasks), &next);
	assert_null(find(tasks, getpid()).environment);
	tasks_apply(tasks, &next);
	assert_non_null(find(tasks, getpid()).environment);
}

static void the_mapping_of_an_exec_replaces_what_proc_said_during_it(void **state)
{
	g_autoptr(Tasks) tasks = live_tasks();

	feed(tasks, comm_of(getpid(), "app", true));
	assert_string_equal(find(tasks, getpid()).exe, "tasks_test");
	feed(tasks, mapping_of(getpid(), "/bin/app"));
	feed(tasks, mapping_of(getpid(), "/lib/ld.so"));
	assert_string_equal(find(tasks, getpid()).exe, "app");
}

static void a_reused_pid_has_its_new_parents_program(void **state)
{
	g_autoptr(Tasks) tasks = live_tasks();

	feed(tasks, comm_of(GONE, "old", true));
	feed(tasks, mapping_of(GONE, "[stack]"));
	feed(tasks, mapping_of(GONE, "/bin/older (deleted)"));
	feed(tasks, mapping_of(GONE, "/lib/ld.so"));
	feed(tasks, record_of(PERF_RECORD_EXIT, 0, GONE));
	assert_string_equal(find(tasks, GONE).exe, "older");
	assert_string_equal(find(tasks, GONE).cgroup->text, LABEL_UNKNOWN);
	feed(tasks, fork_of(GONE, getpid()));
	assert_string_equal(find(tasks, GONE).exe, "tasks_test");
	feed(tasks, comm_of(GONE, "new", true));
	assert_true(!find(tasks, GONE).exe && !find(tasks, GONE).environment);
	assert_string_equal(find(tasks, getpid()).exe, "tasks_test");
}

static void lost_records_void_what_cannot_be_read_again(void **state)
{
	g_autoptr(Tasks) tasks = live_tasks();

	feed(tasks, comm_of(GONE, "gone", true));
	feed(tasks, comm_of(getpid(), "stale", true));
	tasks_distrust(tasks);
	feed(tasks, mapping_of(GONE, "/lib/ld.so"));
	assert_true(!*find(tasks, GONE).comm && !find(tasks, GONE).exe);
	assert_string_equal(find(tasks, getpid()).comm, "tasks_test");
}

static void in_perf_data_an_older_process_must_bear_its_executables_name(void **state)
{
	g_autoptr(Tasks) tasks = tasks_new(NULL, NULL);
	struct record synthesized = fork_of(2, 1);

	synthesized.misc = PERF_RECORD_MISC_FORK_EXEC;
	feed(tasks, comm_of(1, "app", false));
	feed(tasks, mapping_of(1, "/lib/libfirst.so"));
	feed(tasks, mapping_of(1, "/bin/app"));
	feed(tasks, synthesized);
	feed(tasks, comm_of(2, "renamed", false));
	feed(tasks, mapping_of(2, "/bin/other"));
	assert_string_equal(find(tasks, 1).exe, "app");
	assert_true(!find(tasks, 2).exe && !find(tasks, 2).cgroup);
}

/* /proc is not asked, although it would tell of this process. */
static void on_a_host_with_only_cgroup_v2_the_samples_id_decides(void **state)
{
	g_autoptr(Tasks) tasks = tasks_new(NULL, &(struct cgroup_layout){ true, true });
	struct record made = { PERF_RECORD_CGROUP, .cgroup = { 7, "/a.service" } };
	struct task_id id = { getpid(), getpid(), tally_monotonic_ns(), .cgroup_id = 7 };
	struct task task;

	feed(tasks, made);
	tasks_find(tasks, &id, &task)->window = 1;
	assert_string_equal(task.cgroup->unit, "a.service");
	assert_int_equal(tasks_find(tasks, &id, &task)->window, 1);
	id.cgroup_id = 1;
	assert_int_equal(tasks_find(tasks, &id, &task)->window, 0);
	assert_string_equal(task.cgroup->text, "/");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(proc_is_not_believed_past_a_later_change),
		cmocka_unit_test(an_environment_read_after_the_next_exec_is_not_the_first_programs),
		cmocka_unit_test(the_mapping_of_an_exec_replaces_what_proc_said_during_it),
		cmocka_unit_test(a_reused_pid_has_its_new_parents_program),
		cmocka_unit_test(lost_records_void_what_cannot_be_read_again),
		cmocka_unit_test(in_perf_data_an_older_process_must_bear_its_executables_name),
		cmocka_unit_test(on_a_host_with_only_cgroup_v2_the_samples_id_decides),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
