#include "agent/labels/table.h"

#include <stdio.h>

#include "agent/kubernetes/options.h"
#include "agent/kubernetes/pods.h"
#include "tally/wire/batch.h"

#define SERVICE_SUFFIX ".service"
/* A host can have thousands of cgroups, or of processes in a recording, but far fewer programs. */
#define MANY 4096
#define FEW 1024
/* The wall clock samples every thread, and not only those that run. */
#define THREADS 16384

static const char *comm(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return *task->comm ? task->comm : LABEL_UNKNOWN;
}

static const char *cgroup(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->cgroup ? task->cgroup->text : NULL;
}

static const char *unit(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->cgroup ? task->cgroup->unit : NULL;
}

static const char *container(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->cgroup ? task->cgroup->container : NULL;
}

static const char *pod(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->cgroup ? task->cgroup->pod : NULL;
}

static const char *pod_field(const struct task *task, enum pod_field field, char *buffer)
{
	return task->is_in_pod ? pods_value(task->cgroup, field, buffer) : NULL;
}

static const char *namespace(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return pod_field(task, POD_NAMESPACE, buffer);
}

static const char *pod_name(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return pod_field(task, POD_NAME, buffer);
}

static const char *workload(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return pod_field(task, POD_WORKLOAD, buffer);
}

static const char *container_name(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->is_in_pod ? pods_container_name(task->cgroup, buffer) : NULL;
}

static const char *exe(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->exe;
}

static const char *build_id(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->exe ? task->build_id(task->context) : NULL;
}

static const char *runtime(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return task->runtime ? task->runtime(task->context) : NULL;
}

/* The threads of a pool share one value: "worker-12" gives "worker". */
static const char *thread(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	const char *name = task->thread_name;
	size_t length = strlen(name);

	while (length && g_ascii_isdigit(name[length - 1]))
		length--;
	if (!name[length])
		return name;
	while (length && strchr("-_ #/:.", name[length - 1]))
		length--;
	g_strlcpy(buffer, name, length + 1);
	return length ? buffer : name;
}

static const char *number(uint32_t id, char buffer[LABEL_VALUE_SIZE])
{
	snprintf(buffer, LABEL_VALUE_SIZE, "%u", id);
	return id ? buffer : NULL;
}

static const char *pid(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return number(task->pid, buffer);
}

static const char *tid(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return number(task->tid, buffer);
}

/* For a process whose environment names no service. */
static const char *service_name(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	if (!task->cgroup || g_str_equal(task->cgroup->text, LABEL_UNKNOWN))
		return NULL;
	/* Even while it is not known, since any other name would split the service in two. */
	if (task->is_in_pod && pods_have_workloads())
		return workload(task, buffer);
	if (!task->cgroup->unit)
		return task->comm;
	g_strlcpy(buffer, task->cgroup->unit, LABEL_VALUE_SIZE);
	if (g_str_has_suffix(buffer, SERVICE_SUFFIX))
		buffer[strlen(buffer) - strlen(SERVICE_SUFFIX)] = '\0';
	return buffer;
}

static const char *thread_state(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	static const char *const names[] = { [THREAD_RUNNING] = "running",
					     [THREAD_RUNNABLE] = "runnable",
					     [THREAD_SLEEPING] = "sleeping",
					     [THREAD_IO] = "io" };

	return names[task->state];
}

static const char *thread_idle(const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	return !task->state ? NULL : task->did_not_run ? "true" : "false";
}

static struct label rows[TALLY_MAX_LABELS] = {
	{ "comm", comm, MANY },
	{ "cgroup", cgroup, MANY, .of_cgroup = true },
	{ "unit", unit, MANY, .of_cgroup = true },
	{ "container", container, MANY, .of_cgroup = true },
	{ "pod", pod, MANY, .of_cgroup = true },
	{ "exe", exe, FEW },
	{ "build_id", build_id, FEW },
	{ "runtime", runtime, FEW },
	{ "thread", thread, FEW },
	{ "pid", pid, MANY, .on_demand = true },
	{ "tid", tid, THREADS, .on_demand = true },
	{ "service_name", service_name, MANY, .of_cgroup = true, .variable = "OTEL_SERVICE_NAME",
	  .attribute = "service.name" },
	{ "service_version", NULL, FEW, .of_cgroup = true, .attribute = "service.version" },
	{ "thread_state", thread_state, FEW, .of_wall_clock = true },
	{ "thread_idle", thread_idle, FEW, .of_wall_clock = true },
	{ "namespace", namespace, FEW, .of_cgroup = true },
	{ "pod_name", pod_name, MANY, .of_cgroup = true },
	{ "container_name", container_name, MANY, .of_cgroup = true },
	{ "workload", workload, MANY, .of_cgroup = true },
};
const struct label *const label_table = rows;

unsigned label_table_size(void)
{
	unsigned size = 0;

	while (size < TALLY_MAX_LABELS && rows[size].name)
		size++;
	return size;
}

int label_row(const char *name)
{
	for (int row = 0; row < TALLY_MAX_LABELS && rows[row].name; row++)
		if (g_str_equal(rows[row].name, name))
			return row;
	return -1;
}

bool label_table_add_pod_labels(char *const *texts, GError **error)
{
	for (unsigned i = 0; texts && texts[i]; i++) {
		g_autofree char *name = pod_label_name(texts[i]);

		if (i == MAX_POD_LABELS)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--pod-label may be given at most %d times",
					  MAX_POD_LABELS);
		if (label_row(name) >= 0)
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "--pod-label: samples already have a label '%s'\n"
					  "  give this one another name, as in my_label=%s",
					  name, pod_label_key(texts[i]));
		rows[label_table_size()] =
			(struct label){ g_intern_string(name), NULL, FEW, .of_cgroup = true,
					.pod_field = POD_LABELS + i };
	}
	return true;
}

const char *label_value(unsigned row, const struct task *task, char buffer[LABEL_VALUE_SIZE])
{
	const struct label *label = &label_table[row];
	const struct environment *environment = task->environment;

	if (label->pod_field)
		return pod_field(task, label->pod_field, buffer) ?: "";
	if (label->variable || label->attribute) {
		if (environment && environment->values[row])
			return environment->values[row];
		/* What was not read may have set it, and the default would then be wrong. */
		if (!environment || !environment->is_whole)
			return "";
	}
	return (label->value ? label->value(task, buffer) : NULL) ?: "";
}
