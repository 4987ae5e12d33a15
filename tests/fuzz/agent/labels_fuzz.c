/* Any bytes as a process's environment, its /proc/PID/cgroup and its name. */
#include "agent/cgroup/membership.h"
#include "agent/labels/environment.h"
#include "agent/labels/inspect.h"
#include "agent/labels/table.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
	g_autofree char *name = g_strndup(text, TASK_NAME_SIZE - 1);
	g_autoptr(CgroupPath) path = membership_parse(text) ?: cgroup_path_new(text);
	struct environment *environment =
		environment_parse(size ? (const char *)data : "", size, size % 2);
	struct task task = {
		.comm = name, .thread_name = name, .environment = environment, .cgroup = path
	};
	char buffer[LABEL_VALUE_SIZE];

	for (unsigned row = 0; row < label_table_size(); row++)
		g_assert(strlen(label_value(row, &task, buffer)) <=
			 MAX(size, sizeof(LABEL_UNKNOWN)));
	environment_unref(environment);
	return 0;
}
