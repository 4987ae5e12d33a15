#include "agent/labels/program.h"

#include "agent/labels/environment.h"
#include "agent/labels/inspect.h"

Program *program_new(void)
{
	return g_rc_box_new0(Program);
}

Program *program_new_at_exec(Change *exec)
{
	Program *program = program_new();

	program->saw_exec = true;
	program->exec = change_ref(exec);
	return program;
}

Program *program_ref(Program *program)
{
	return g_rc_box_acquire(program);
}

static void clear_program(void *pointer)
{
	Program *program = pointer;

	g_free(program->exe);
	g_free(program->build_id);
	environment_unref(program->environment);
	change_unref(program->exec);
}

void program_unref(Program *program)
{
	if (program)
		g_rc_box_release_full(program, clear_program);
}

/*
 * An exec maps the executable before any other file. perf.data lists the mappings of an older
 * process by address, so there the executable is known only if the process still bears its name.
 */
void program_add_mapping(Program *program, const struct record_mmap *map, const char *comm)
{
	/* /proc may have been read during the exec, when it has the name but no address yet. */
	bool is_known = program->saw_exec ? program->saw_mapping : program->exe != NULL;

	/* Memory with no file is "//anon", or has a name in brackets. */
	if (is_known || map->path[0] != '/' || map->path[1] == '/')
		return;
	g_autofree char *name = inspect_file_name(map->path);

	if (!program->saw_exec && (!*comm || strncmp(name, comm, TASK_NAME_SIZE - 1) != 0))
		return;
	g_free(program->exe);
	program->exe = g_steal_pointer(&name);
	program->saw_mapping = true;
	program->exe_address = map->start;
}

void program_collect(Program *program, Lookahead *lookahead, bool last)
{
	if (program->exec && !program->environment)
		program->environment = lookahead_environment(lookahead, program->exec);
	if (program->environment || last)
		g_clear_pointer(&program->exec, change_unref);
}

void program_read(Program *program, Lookahead *lookahead, uint32_t pid, uint32_t tid)
{
	if ((program->exe && program->environment) || lookahead_has_exited(lookahead, tid))
		return;
	uint64_t address = 0;
	g_autofree char *exe = program->exe ? NULL : inspect_exe(tid, &address);
	struct environment *environment = program->environment ? NULL : inspect_environment(tid);

	if (lookahead_has_change(lookahead, pid, CHANGE_FORK | CHANGE_EXEC, UINT64_MAX)) {
		environment_unref(environment);
		return;
	}
	if (environment)
		program->environment = environment;
	if (exe) {
		program->exe = g_steal_pointer(&exe);
		program->exe_address = address;
	}
}
