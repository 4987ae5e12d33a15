/*
 * One socket joins parent and child. A byte from the parent releases the child; the socket's
 * closing on exec, or an errno, is the answer. If the parent dies first, the command never runs.
 */
#include "agent/perf/child.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define STATUS_NOT_RUNNABLE 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNALLED 128

struct Child {
	pid_t pid;
	int socket;
	char *command;
	bool reaped;
	int status;
};

/* The parent may have threads, so this neither allocates nor locks. */
static G_NORETURN void wait_and_exec(int socket, const char *const *argv)
{
	sigset_t none;
	char go;

	if (TEMP_FAILURE_RETRY(read(socket, &go, 1)) != 1)
		_exit(STATUS_NOT_RUNNABLE);
	signal(SIGPIPE, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	execvp(argv[0], (char *const *)argv);

	int cause = errno;

	send(socket, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE);
}

Child *child_start(const char *const *argv, int output_fd, GError **error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot start '%s': %s", argv[0],
				g_strerror(errno));
		return NULL;
	}

	pid_t pid = fork();
	int cause = errno;

	if (pid == 0) {
		close(ends[0]);
		dup2(output_fd, STDOUT_FILENO);
		wait_and_exec(ends[1], argv);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		tally_error_set(error, TALLY_ERROR_FAILED, "cannot start '%s': %s", argv[0],
				g_strerror(cause));
		return NULL;
	}

	Child *child = g_new(Child, 1);

	*child = (Child){ .pid = pid, .socket = ends[0], .command = g_strdup(argv[0]) };
	return child;
}

pid_t child_pid(const Child *child)
{
	return child->pid;
}

bool child_release(Child *child, GError **error)
{
	int cause;

	if (send(child->socket, "", 1, MSG_NOSIGNAL) < 0)
		cause = errno;
	else if (TEMP_FAILURE_RETRY(read(child->socket, &cause, sizeof(cause))) != sizeof(cause))
		return true;
	return tally_fail(error, cause == ENOENT ? TALLY_ERROR_NOT_FOUND : TALLY_ERROR_FAILED,
			  "cannot run '%s': %s", child->command, g_strerror(cause));
}

int child_wait(Child *child)
{
	int status = 0;

	if (child->reaped)
		return child->status;
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	child->reaped = true;
	child->status =
		WIFSIGNALED(status) ? STATUS_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return child->status;
}

void child_free(Child *child)
{
	if (!child)
		return;
	if (!child->reaped)
		kill(child->pid, SIGKILL);
	child_wait(child);
	close(child->socket);
	g_free(child->command);
	g_free(child);
}
