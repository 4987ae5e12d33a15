/* How often the agent calls its reader process, and how long it lets such calls hold it up. */
#include <signal.h>
#include <unistd.h>

#include "agent/files/file.h"
#include "agent/files/proc.h"
#include "agent/labels/tasks.h"
#include "tests/support/unit.h"

static bool pid_job(const void *request, struct reader_reply *reply)
{
	*(pid_t *)reply->bytes = getpid();
	return true;
}

static pid_t reader_pid(void)
{
	pid_t pid = 0;

	assert_int_equal(reader_run(&(struct reader_call){ pid_job, "", 1, "a test" },
				    &(struct reader_reply){ &pid, sizeof(pid) }),
			 READ_OK);
	return pid;
}

static unsigned count_descriptors(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	unsigned count = 0;

	while (g_dir_read_name(folder))
		count++;
	return count;
}

static void files_that_are_closed_together_leave_no_descriptor(void **state)
{
	pid_t reader = reader_pid();
	unsigned before = count_descriptors(reader);
	GSList *files = NULL;
	File *file;

	for (int i = 0; i < 300; i++) {
		assert_int_equal(i % 50 ? file_open_proc_link(getpid(), "exe", NULL, &file)
					: file_open_proc(getpid(), "maps", &file),
				 READ_OK);
		files = g_slist_prepend(files, file);
	}
	file_ref(file);
	file_unref_all(files);
	assert_int_equal(count_descriptors(reader), before + 1);
	file_unref(file);
	assert_int_equal(count_descriptors(reader), before);
}

static void a_process_lists_its_threads(void **state)
{
	g_autoptr(GArray) own = proc_threads(getpid()), none = proc_threads(0x7000000);

	assert_int_equal(g_array_index(own, pid_t, 0), getpid());
	assert_int_equal(none->len, 0);
}

/* As after lost records, so that everything is read again. */
static bool is_labelled_afresh(Tasks *tasks)
{
	struct task task;

	tasks_distrust(tasks);
	tasks_find(tasks, &(struct task_id){ getpid(), getpid(), tally_monotonic_ns() }, &task);
	return *task.comm && task.exe && task.environment && task.cgroup->text[0] == '/';
}

/* Each read that is tried leaves a reader stuck, and nothing else would stop that before 64. */
static void labels_are_not_waited_for_without_end(void **state)
{
	g_autoptr(Tasks) tasks = tasks_new(NULL, &(struct cgroup_layout){ 0 });
	pid_t reader = reader_pid();
	int tries = 0;

	kill(reader, SIGSTOP);
	for (int i = 0; i < 100; i++)
		is_labelled_afresh(tasks);
	unsigned stuck = reader_totals().stuck;
	struct task task;

	tasks_distrust(tasks);
	tasks_find(tasks, &(struct task_id){ getpid(), getpid(), tally_monotonic_ns() }, &task);
	kill(reader, SIGCONT);
	/* A name needs no reader, and samples that lack the other labels are counted. */
	assert_string_equal(task.comm, "slow_reads_test");
	assert_in_range(tasks_take_unlabelled(tasks).samples, 1, 101);
	assert_in_range(stuck, 1, 48);
	while (!is_labelled_afresh(tasks) && ++tries < 600)
		g_usleep(100000);
	assert_true(tries < 600);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_that_are_closed_together_leave_no_descriptor),
		cmocka_unit_test(a_process_lists_its_threads),
		cmocka_unit_test(labels_are_not_waited_for_without_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
